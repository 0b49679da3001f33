#include "batch/worker/call_recorder.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "batch/worker/recording.h"
#include "jobs/guardrails/guardrails.h"
#include "runtimes/attempt/call_message.h"
#include "store/queue/service_calls.h"

struct call_recorder {
    struct slot *slot;
    struct event_sink events;
    struct background *thread;
    int gateway_fd;
    struct channel channel;
    json_t *guardrails;
    struct findings findings; /* the first of each rule, for each service and part */

    struct service_call arriving;
    struct service_call *calls; /* whole, and not yet stored */
    size_t count;
    struct service_call answer;
    struct call_cache cache;
    bool refused; /* by the store, for good, with the reason in `refusal` */
    struct error refusal;
};

/* The call has been made by now, so `block` has nothing left to stop. It keeps the match out of the record. */
static json_t *transcript_guardrails(const struct policy *policy)
{
    json_t *settings = json_copy((json_t *)policy->guardrails), *mode;
    const char *category;
    json_object_foreach ((json_t *)policy->guardrails, category, mode)
        if (same_text(json_string_value(mode), "block"))
            json_object_set_new(settings, category, json_string("redact"));
    return settings;
}

static void keep_first(struct findings *kept, const struct finding *finding, int64_t sequence)
{
    for (size_t i = 0; i < kept->count; i++)
        if (same_text(kept->items[i].source, finding->source) && same_text(kept->items[i].kind, finding->kind))
            return;
    findings_add(kept, finding->source, finding->kind, finding->action, "first in call %lld: %s", (long long)sequence,
                 finding->detail);
}

static bool guard(struct call_recorder *recorder, struct service_call *call, struct buffer *text, struct error *err)
{
    if (!text->size)
        return true;
    bool is_response = text == &call->head || text == &call->response;
    OWNED_MEMORY char *source =
        xasprintf("service %s %s", buffer_text(&call->service), is_response ? "response" : "request");
    OWNED(buffer) struct buffer guarded = {0};
    OWNED(findings) struct findings findings = {0};
    OWNED(guard_filter)
    struct guard_filter *filter =
        guard_filter_new(recorder->guardrails, source, GUARDED_DATA, sink_to_buffer, &guarded);
    if (!guard_filter_write(filter, text->data, text->size, err) || !guard_filter_finish(filter, &findings, err))
        return false;
    for (size_t i = 0; i < findings.count; i++)
        keep_first(&recorder->findings, &findings.items[i], call->facts.sequence);
    call->facts.redacted |=
        text == &call->response && (guarded.size != text->size || memcmp(guarded.data, text->data, text->size) != 0);
    buffer_resize(text, 0);
    buffer_append(text, guarded.data, guarded.size);
    return true;
}

static void note_estimate(struct call_recorder *recorder, const struct service_call *call)
{
    OWNED_MEMORY char *source = xasprintf("service %s", buffer_text(&call->service));
    OWNED_MEMORY char *detail =
        xasprintf("the reply to %s %s states its tokens in no known format, so %lld were charged; name its fields "
                  "under the service's `usage` in the policy",
                  buffer_text(&call->method), buffer_text(&call->path), (long long)call->facts.charged_tokens);
    keep_first(&recorder->findings, &(struct finding){source, (char[]){"estimated_usage"}, (char[]){"flagged"}, detail},
               call->facts.sequence);
}

static void note_missing_price(struct call_recorder *recorder, const struct service_call *call)
{
    OWNED_MEMORY char *source = xasprintf("service %s", buffer_text(&call->service));
    OWNED_MEMORY char *detail = xasprintf("the model \"%s\" has no price, so cost_usd leaves its calls out; add it to "
                                          "the service's `prices` in the policy",
                                          buffer_text(&call->model));
    keep_first(&recorder->findings, &(struct finding){source, (char[]){"unpriced_model"}, (char[]){"flagged"}, detail},
               call->facts.sequence);
}

static void note_doubt(struct call_recorder *recorder)
{
    const struct call_facts *answer = &recorder->answer.facts;
    OWNED_MEMORY char *detail =
        xasprintf("the match is in doubt: it got the answer to recorded call %lld, and recorded call %lld is about as "
                  "close; if a field differs every time, list it under the service's `replay_ignore` in the policy",
                  (long long)answer->sequence, (long long)answer->rival_sequence);
    keep_first(&recorder->findings,
               &(struct finding){(char[]){"replay"}, (char[]){"doubtful_match"}, (char[]){"warned"}, detail},
               recorder->calls[recorder->count - 1].facts.sequence);
}

static bool take_arrivals(struct call_recorder *recorder, struct error *err)
{
    struct frame frame;
    enum frame_status status;
    while ((status = channel_next(&recorder->channel, &frame)) == FRAME_FOUND &&
           (status = call_message_take(&recorder->arriving, &frame)) != FRAME_BROKEN) {
        if (status == FRAME_MISSING)
            continue;
        struct service_call *call = APPEND(recorder->calls, recorder->count);
        *call = recorder->arriving;
        recorder->arriving = (struct service_call){0};
        struct buffer *texts[] = {&call->path, &call->model, &call->request, &call->head, &call->response};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            if (!guard(recorder, call, texts[i], err))
                return false;
        if (call->facts.estimated)
            note_estimate(recorder, call);
        if (call->facts.lacks_price && call->facts.news == CALL_ENDS)
            note_missing_price(recorder, call);
    }
    return status != FRAME_BROKEN || error_set(err, "the gateway and sandbatch must be of one version");
}

static void forget_calls(struct call_recorder *recorder)
{
    while (recorder->count)
        service_call_cleanup(&recorder->calls[--recorder->count]);
    free(TAKE(recorder->calls));
    service_call_cleanup(&recorder->answer);
    recorder->answer = (struct service_call){0};
}

/* True once there is no use in trying again. */
static bool write_calls(struct slot *slot, void *context, bool may_shed, struct error *err)
{
    struct call_recorder *recorder = context;
    for (struct service_call *call = recorder->calls; may_shed && call < recorder->calls + recorder->count; call++) {
        call->facts.request_truncated |= call->request.size > 0;
        call->facts.response_truncated |= call->response.size > 0;
        buffer_cleanup(&call->request);
        buffer_cleanup(&call->response);
    }
    recorder->refused = !store_record_calls(slot->worker->store, slot->claim, &recorder->cache, recorder->calls,
                                            recorder->count, &recorder->answer, err);
    if (recorder->refused)
        recorder->refusal = *err;
    return !recorder->refused || err->kind != ERROR_TRANSIENT;
}

static bool store_arrivals(struct call_recorder *recorder, struct error *err)
{
    if (!record_patiently(recorder->slot, write_calls, recorder) || recorder->refused) {
        *err = recorder->refusal;
        return false;
    }
    if (recorder->answer.facts.rival_sequence)
        note_doubt(recorder);
    if (recorder->answer.facts.news >= CALL_GOES)
        call_message_send(&recorder->channel, &recorder->answer); /* a gateway that has gone needs no answer */
    forget_calls(recorder);
    return true;
}

static bool serve(void *context, struct error *err)
{
    struct call_recorder *recorder = context;
    struct channel *channel = &recorder->channel;
    bool ok = true;
    while (ok && !channel->closed) {
        poll(&(struct pollfd){.fd = channel->in_fd, .events = POLLIN}, 1, -1);
        channel_read(channel);
        ok = take_arrivals(recorder, err) && (!recorder->count || store_arrivals(recorder, err));
    }
    shutdown(channel->in_fd, SHUT_RDWR); /* from now on, the gateway makes no call that has a budget */
    return ok;
}

static void call_recorder_free(struct call_recorder *recorder)
{
    forget_calls(recorder);
    service_call_cleanup(&recorder->arriving);
    call_cache_cleanup(&recorder->cache);
    findings_cleanup(&recorder->findings);
    json_decref(recorder->guardrails);
    close(recorder->gateway_fd);
    close(recorder->channel.in_fd);
    channel_cleanup(&recorder->channel);
    free(recorder);
}

DEFINE_OWNED(call_recorder, struct call_recorder, call_recorder_free)

/* By the policy as it is now, so that a field which --diff has named can be added to `replay_ignore`. */
static struct replay *open_replay(const struct slot *slot)
{
    const struct claim *claim = slot->claim;
    OWNED(policy) struct policy *current = policy_load(slot->worker->config->home, claim->policy->name, IGNORED_ERROR);
    return replay_new(claim->spec->replay_of, json_object_get((current ? current : claim->policy)->json, "services"));
}

struct call_recorder *call_recorder_start(struct slot *slot, struct attempt *attempt, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0) {
        error_errno(err, "making the channel for service calls");
        return NULL;
    }
    OWNED(call_recorder) struct call_recorder *recorder = xcalloc(1, sizeof(*recorder));
    *recorder = (struct call_recorder){.slot = slot,
                                       .events = attempt->events,
                                       .gateway_fd = pair[1],
                                       .channel = {.in_fd = pair[0], .out_fd = pair[0]},
                                       .guardrails = transcript_guardrails(attempt->policy)};
    if (attempt->spec->replay_of)
        recorder->cache.replay = open_replay(slot);
    if (!(recorder->thread = background_start(serve, recorder, -1, err)))
        return NULL;
    attempt->calls_fd = recorder->gateway_fd;
    return TAKE(recorder);
}

void call_recorder_finish(struct call_recorder *recorder, struct findings *findings)
{
    if (!recorder)
        return;
    struct error err;
    shutdown(recorder->gateway_fd, SHUT_RDWR);
    if (!background_join(recorder->thread, &err)) {
        error_prefix(&err, "some service calls could not be recorded");
        recorder->events.record(recorder->events.context, "gateway_failed", err.message);
    }
    findings_extend(findings, &recorder->findings);
    call_recorder_free(recorder);
}
