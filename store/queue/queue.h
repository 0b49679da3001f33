/* The queue as a worker sees it. An owner is the name of one living worker process. */
#pragma once

#include "jobs/manifest/spec.h"
#include "jobs/packing/pack.h"
#include "jobs/result/outcome.h"
#include "store/blobs/content.h"
#include "store/queue/reuse_group.h"

struct claim_request {
    const char *owner;
    bool focused;    /* only the jobs given to store_focus */
    int64_t sandbox; /* only this kept sandbox's steps, oldest first; with 0, no steps at all */
    /* What the worker has free. The first job in line (the token whose turn it is; then priority, raised by waiting;
     * then id) that does not fit holds back those behind it, so that a large job cannot starve. An idle worker takes
     * any job. Jobs on Kubernetes need no room here. */
    bool idle;
    int64_t memory_bytes;
    int64_t cpu_millis;
};

enum claim_kind {
    CLAIM_GATHER, /* fetch the job's `url` and `from` inputs. The job stays queued, and this is no attempt. */
    CLAIM_RUN,    /* run an attempt in a sandbox from the pool */
    CLAIM_STEP,   /* run an attempt in the worker's kept sandbox */
};

/* Owns its members. */
struct claim {
    enum claim_kind kind;
    int64_t job_id;
    int64_t attempt; /* from 1; a CLAIM_GATHER has 0 */
    struct reuse_group reuse;
    bool has_quota; /* its token limits how many jobs run, so its end may let another start */
    struct spec *spec;
    struct policy *policy;
    struct pack pack; /* its parts are readable after store_open_pack */
    struct stash stash;
    char *owner;
};

/* Limits focused claims on this handle to these jobs and all that they need. Adds to the earlier ones. */
MUST_CHECK bool store_focus(struct store *store, const struct ids *ids, struct error *err);
/* Takes a finished job out of the focus, which would otherwise only grow. */
void store_unfocus(struct store *store, int64_t id);
/* Atomic. Sets *out to NULL, and takes no write lock, when there is nothing to take. */
MUST_CHECK bool store_claim(struct store *store, const struct claim_request *request, struct claim **out,
                            struct error *err);
/* Makes the claim's pack readable. Fails if stored content is missing. */
MUST_CHECK bool store_open_pack(struct store *store, struct claim *claim, struct error *err);
void claim_free(struct claim *claim);
DEFINE_OWNED(claim, struct claim, claim_free)

/* Ends the attempt and decides what becomes of the job: a final status, or another attempt (by `retries`, or a
 * bounded number of times after an interrupted attempt or a transient fault). Releases or skips dependants.
 * After a failure nothing has changed, and it may be called again. A claim that was released in the meantime
 * changes nothing. A claim to gather inputs ends the same way, but has no attempt to record. */
MUST_CHECK bool store_finish(struct store *store, const struct claim *claim, const struct outcome *outcome,
                             struct error *err);

struct needed_job {
    int64_t id;
    char *name;
    char *params; /* its matrix combination as JSON, or NULL */
    bool succeeded;
    struct artifact *artifacts;
    size_t artifact_count;
};

struct needed_jobs {
    struct needed_job *items;
    size_t count;
    struct stash stash;
};

/* Appends the jobs that the claimed one calls `name` (several, for a matrix), with their artifacts readable. */
MUST_CHECK bool store_needed_jobs(struct store *store, const struct claim *claim, const char *name,
                                  struct needed_jobs *out, struct error *err);
void needed_jobs_cleanup(struct needed_jobs *list);
/* When the job was submitted, which is the same for all the jobs of one submission or firing. */
MUST_CHECK bool store_submitted_ms(struct store *store, const struct claim *claim, int64_t *out, struct error *err);
/* A JSON array that says how each job that the claimed one needs has ended. The caller frees it. */
MUST_CHECK char *store_describe_needs(struct store *store, const struct claim *claim, struct error *err);
/* Ends a claim to gather inputs. `pack` is the whole new pack, and `spec` is fitted to it. The job becomes held or
 * waits for a worker. To reject it or give up, call store_finish instead. */
MUST_CHECK bool store_gathered(struct store *store, const struct claim *claim, const struct spec *spec,
                               const struct pack *pack, const struct findings *findings, struct error *err);

struct event {
    const char *kind;
    const char *detail;
    int64_t at_ms;
};

/* `attempt` may be 0. */
MUST_CHECK bool store_add_events(struct store *store, int64_t job_id, int64_t attempt, const struct event *events,
                                 size_t count, struct error *err);

/* Cancels jobs that are waiting at once, and marks running ones for their owners. Final ones stay as they are. */
MUST_CHECK bool store_cancel(struct store *store, const struct ids *ids, const char *why, struct error *err);
/* The owner's claimed jobs that are marked for cancelling. */
MUST_CHECK bool store_cancel_requests(struct store *store, const char *owner, struct ids *out, struct error *err);

/* Lets held jobs run, or ends them as rejected, and records who did and why (which may be NULL). All or nothing: a
 * job that is not held is an ERROR_INVALID. */
MUST_CHECK bool store_review(struct store *store, const struct ids *ids, bool approved, const char *who,
                             const char *why, struct error *err);

/* Everyone who holds a claim, a kept sandbox or a notification. */
MUST_CHECK bool store_owners(struct store *store, struct strings *out, struct error *err);
/* Fills in what a dead owner's attempt had printed. */
typedef void lost_output_fn(const char *home, const char *owner, int64_t job_id, int64_t attempt, struct outcome *out);
/* For a dead owner whose sandboxes are gone: its attempts become interrupted, and all its claims are released.
 * `read_output` may be NULL. */
MUST_CHECK bool store_release_owner(struct store *store, const char *owner, lost_output_fn *read_output,
                                    struct error *err);

/* When the next job that waits out a back-off is due, since the epoch; NEVER_MS if none does. */
MUST_CHECK bool store_next_retry_ms(struct store *store, bool focused, int64_t *due_ms, struct error *err);
