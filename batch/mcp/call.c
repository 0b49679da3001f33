#include "batch/mcp/call.h"

#include <inttypes.h>
#include <math.h>
#include <sys/eventfd.h>

#include "batch/client/wait.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"

#define PROGRESS_EVERY_MS (2 * SECOND_MS)

void calls_wake(struct calls *calls, bool closing)
{
    LOCKED(&calls->lock);
    calls->closing |= closing;
    for (const struct call *call = calls->newest; call; call = call->older)
        eventfd_write(call->wake_fd, 1);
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

/* NULL if the call may go on. */
static const char *why_stop(struct call *call)
{
    LOCKED(&call->calls->lock);
    if (exchange_cancelled(call->exchange))
        return "the MCP client cancelled the call";
    if (call->calls->closing)
        return "its MCP server has ended";
    eventfd_read(call->wake_fd, &(eventfd_t){0});
    return NULL;
}

struct reporter {
    struct call *call;
    enum wait_kind kind;
    int64_t progress_at_ms;
};

static bool report_progress(struct waiting *waiting, const struct job_state *job, struct error *err)
{
    struct reporter *reporter = waiting->context;
    struct call *call = reporter->call;
    const int64_t now_ms = clock_steady_ms();
    if (job->status == STATUS_HELD && reporter->kind == WAIT_FOR_OWN)
        waiting->deadline_ms = now_ms;
    if (status_is_final(job->status) || now_ms >= waiting->deadline_ms || now_ms < reporter->progress_at_ms)
        return true;
    reporter->progress_at_ms = now_ms + PROGRESS_EVERY_MS;
    OWNED_MEMORY char *message =
        xasprintf("job %" PRId64 " is %s after %" PRId64 " s%s%s", job->id, status_name(job->status),
                  (now_ms - call->began_ms) / SECOND_MS, job->reason ? ": " : "", job->reason ? job->reason : "");
    exchange_progress(call->exchange, message);
    return reporter->kind == WAIT_FOR_OWN || engine_attend_queue(call->engine, err); /* `work` may have stopped */
}

bool call_wait(struct call *call, int64_t id, enum wait_kind kind, int64_t wait_ms, struct job_state *out,
               struct error *err)
{
    const struct caller *caller = &call->engine->caller;
    const struct receipt one = {.ids = {&id, 1}, .created = {&id, kind == WAIT_FOR_OWN}};
    struct waiting waiting = {
        .ids = &one.ids,
        .deadline_ms = call->began_ms + min64(wait_ms, call->settings->wait_ms),
        .stop_fd = call->wake_fd,
        .watch = report_progress,
        .context = &(struct reporter){call, kind, call->began_ms + PROGRESS_EVERY_MS / 2},
    };
    const char *stop;
    call_leave_line(call);
    do {
        if (!client_wait(caller, &waiting, err))
            return false;
    } while (!(stop = why_stop(call)) && waiting.stopped);
    if ((stop && !client_withdraw(caller, &one, stop, err)) || !client_job_state(&call->engine->caller, id, out, err))
        return false;
    return !stop || kind == WAIT_FOR_OTHER || status_is_final(out->status) ||
           error_set(err, "job %" PRId64 " is cancelled: %s", id, stop);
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
    return client_check_ids(&call->engine->caller, &(struct ids){id, 1}, err);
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
