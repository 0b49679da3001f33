#include "batch/mcp/call.h"

#include <inttypes.h>
#include <math.h>
#include <nettle/base64.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "store/queue/queue.h"
#include "store/results/results.h"

#define PROGRESS_EVERY_MS (2 * SECOND_MS)

void calls_wake(struct calls *calls)
{
    LOCKED(&calls->lock);
    calls->changes++;
    pthread_cond_broadcast(&calls->changed);
}

static bool is_first_in_line(const struct call *call)
{
    const struct call *other = call->older;
    while (other && !other->in_line)
        other = other->older;
    return !other;
}

void call_await_turn(struct call *call)
{
    LOCKED(&call->calls->lock);
    while (call->in_line && !is_first_in_line(call))
        thread_wait(&call->calls->changed, &call->calls->lock, NEVER_MS);
}

void call_leave_line(struct call *call)
{
    LOCKED(&call->calls->lock);
    if (call->in_line)
        pthread_cond_broadcast(&call->calls->changed);
    call->in_line = false;
}

/* Waits until something has changed since `*seen`. Gives why the call must stop, or NULL. */
static const char *doze(struct call *call, uint64_t *seen, int64_t until_ms)
{
    struct calls *calls = call->calls;
    LOCKED(&calls->lock);
    while (calls->changes == *seen && clock_steady_ms() < until_ms)
        thread_wait(&calls->changed, &calls->lock, until_ms);
    *seen = calls->changes;
    return exchange_cancelled(call->exchange) ? "the MCP client cancelled the call"
           : calls->closing                   ? "its MCP server has ended"
                                              : NULL;
}

static void report_progress(struct call *call, const struct job_state *job)
{
    OWNED_MEMORY char *message = xasprintf("job %" PRId64 " is %s after %" PRId64 " s%s%s", job->id,
                                           status_name(job->status), (clock_steady_ms() - call->began_ms) / SECOND_MS,
                                           job->reason ? ": " : "", job->reason ? job->reason : "");
    exchange_progress(call->exchange, message);
}

bool call_wait(struct call *call, int64_t id, enum wait_kind kind, int64_t wait_ms, struct job_state *out,
               struct error *err)
{
    struct store *store = call->engine->store;
    const int64_t deadline_ms = call->began_ms + min64(wait_ms, call->settings->wait_ms);
    int64_t progress_at_ms = call->began_ms + PROGRESS_EVERY_MS / 2;
    uint64_t seen = 0;
    call_leave_line(call);
    for (const char *stop = doze(call, &seen, 0);; stop = doze(call, &seen, min64(deadline_ms, progress_at_ms))) {
        if (stop && kind == WAIT_FOR_OWN && !store_cancel(store, &(struct ids){&id, 1}, stop, err))
            return false;
        job_state_cleanup(out);
        if (!store_job_state(store, id, out, err))
            return false;
        if (status_is_final(out->status)) {
            store_unfocus(store, id);
            return true;
        }
        if (stop && kind == WAIT_FOR_OWN)
            return error_set(err, "job %" PRId64 " is cancelled: %s", id, stop);
        if (stop || clock_steady_ms() >= deadline_ms || (out->status == STATUS_HELD && kind == WAIT_FOR_OWN))
            return true;
        if (clock_steady_ms() < progress_at_ms)
            continue;
        report_progress(call, out);
        progress_at_ms = clock_steady_ms() + PROGRESS_EVERY_MS;
        if (kind == WAIT_FOR_OTHER && !engine_attend_queue(call->engine, err)) /* `work` may have stopped */
            return false;
    }
}

const char *call_text(const struct call *call, const char *key, const char *fallback)
{
    const char *text = json_text_at(call->arguments, key);
    return text ? text : fallback;
}

/* JSON Schema takes 3.0 for an integer. The bound keeps later arithmetic from overflowing. */
static int64_t scaled(const json_t *number, double factor)
{
    return (int64_t)fmin(ceil(json_number_value(number) * factor), 1e15);
}

int64_t call_integer(const struct call *call, const char *key, int64_t fallback)
{
    const json_t *number = json_object_get(call->arguments, key);
    return number ? scaled(number, 1) : fallback;
}

bool call_job_id(const struct call *call, int64_t *id, struct error *err)
{
    *id = call_integer(call, "job_id", 0);
    OWNED(ids) struct ids found = {0};
    const struct job_filter filter = {.scope = call->settings->envelope.scope, .ids = &(struct ids){id, 1}};
    return store_find_jobs(call->engine->store, &filter, 1, &found, err) &&
           (found.count || error_as(err, CODE_NOT_FOUND,
                                    "there is no job %" PRId64 " in this scope; list_jobs shows those there are", *id));
}

json_t *call_manifest(const struct call *call)
{
    const json_t *timeout = json_object_get(call->arguments, "timeout_seconds");
    json_t *hosts = json_object_get(call->arguments, "allow_hosts");
    int64_t memory_mb = call_integer(call, "memory_mb", 0);
    return json_pack("{ss s{so* so*} so*}", "name", call->name, "limits", "timeout",
                     timeout ? json_sprintf("%" PRId64 "ms", scaled(timeout, SECOND_MS)) : NULL, "memory",
                     memory_mb ? json_sprintf("%" PRId64 "M", memory_mb) : NULL, "network",
                     json_array_size(hosts) ? json_pack("{so}", "allow", json_copy(hosts)) : NULL);
}

bool content_decode(const json_t *string, bool base64, const char *what, struct buffer *out, struct error *err)
{
    size_t length = json_string_length(string), size = 0;
    if (!base64) {
        buffer_append(out, json_string_value(string), length);
        return true;
    }
    struct base64_decode_ctx state;
    base64_decode_init(&state);
    uint8_t *room = (uint8_t *)buffer_reserve(out, BASE64_DECODE_LENGTH(length));
    if (!base64_decode_update(&state, &size, room, length, json_string_value(string)) || !base64_decode_final(&state))
        return error_invalid(err, "%s: is not base64 (with + and /, padded with =)", what);
    buffer_resize(out, out->size + size);
    return true;
}
