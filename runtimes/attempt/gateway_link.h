/* The host's end of the gateway: one sandbatch-gateway process for an attempt, or for a url input. The process reads
 * its rules from its channel and credentials from their sources, and exits when the channel closes. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/base/process.h"
#include "jobs/manifest/spec.h"
#include "jobs/policy/config.h"
#include "jobs/result/events.h"
#include "runtimes/channel/frame.h"

/* The kinds of its events are gateway_allowed, gateway_refused, gateway_failed, gateway_limit, gateway_summary and
 * fetched. There are at most a few thousand. */

/* A relay stops reading one channel while the other's `outgoing` holds this much, which bounds its memory. An
 * honest guest and the gateway both keep reading, so it never deadlocks. */
enum { GATEWAY_BACKLOG_BYTES = 4 * 1024 * 1024 };

enum { DESTINATIONS_MAX = 20000 };

struct gateway_link {
    struct channel channel; /* non-blocking; poll it, read it, write it, and send it the guest's stream frames */
    struct process process;
    struct event_sink events;
    /* For the job's reason; each may be NULL. */
    char *first_refused; /* the first host:port or service that was refused */
    char *over_budget;   /* the first budget that refused a call */
    /* For a traced job: a stream's number -> an array of {"target": "host:port", "error": ..., "at": ...}, one for each
     * tunnel or request; or NULL. Only the first DESTINATIONS_MAX are kept, and all are counted. */
    json_t *destinations;
    int64_t destination_count;
};

/* For a job of which spec_uses_gateway is true. Returns once the gateway is ready, after about 15 ms. A credential
 * that is missing is an ERROR_INVALID which names its source: the job should end as `error` without starting.
 * `calls_fd` is the gateway's end of call_message.h, or 0 for a job without services. */
struct gateway_link *gateway_link_start(const struct config *config, const struct spec *spec,
                                        const struct policy *policy, int calls_fd, struct event_sink events,
                                        struct error *err);
/* After channel_read: records the events that have arrived, and takes the next stream frame for the guest. False when
 * there is none. If `channel.closed` is then set, the gateway has died, which is not the job's fault. */
bool gateway_link_next(struct gateway_link *link, struct frame *frame);
/* Ends the gateway in order, and records its last events. */
void gateway_link_finish(struct gateway_link *link);
void gateway_link_free(struct gateway_link *link);
DEFINE_OWNED(gateway_link, struct gateway_link, gateway_link_free)

/* Adds the JOB fields that ports_open reads, and NAME=value strings that must win over the job's own `env` (it leaves
 * out or extends those that the job sets, and extends the image's NODE_OPTIONS). Adds nothing unless
 * spec_uses_gateway. */
void gateway_describe(const struct spec *spec, const struct strings *image_env, struct buffer *job_fields,
                      struct strings *env);

struct download {
    const char *url;
    const char *sha256;       /* or NULL */
    bool is_git;              /* a request to a git server, which gets the policy's login for it */
    const char *body;         /* for git-upload-pack, or NULL */
    struct buffer *final_url; /* takes the URL that answered, after redirects; or NULL */
};

/* Fetches a URL within the policy. `stop_fd` may be -1; when that is readable the fetch is
 * given up. The sink gets the content only once it is whole and verified. A refusal, a 4xx status, a wrong digest or
 * too large a size is an ERROR_INVALID; ERROR_TRANSIENT means that it was stopped, or that several tries failed. */
MUST_CHECK bool gateway_fetch(const struct config *config, const struct policy *policy, const struct download *download,
                              int stop_fd, sink_fn *sink, void *sink_context, struct event_sink events,
                              struct error *err);
