#include "batch/client/wait.h"

#include <string.h>

#include "batch/client/waiters.h"
#include "batch/worker/presence.h"
#include "jobs/base/clock.h"
#include "jobs/base/process.h"
#include "jobs/base/signals.h"
#include "store/queue/outbox.h"
#include "store/queue/queue.h"
#include "store/queue/sandboxes.h"

#define RECOVER_AFTER_FAILURE_MS (15 * SECOND_MS)

/* What is still to be waited for. */
struct pending {
    bool nothing;
    int64_t id; /* the first unfinished job, or 0 if only the sandbox is left */
    enum status status;
};

/* Moves past the jobs that have ended. Reading no further keeps each wake-up cheap however many jobs there are. */
static bool find_pending(struct store *store, struct waiting *waiting, struct pending *pending, struct error *err)
{
    *pending = (struct pending){.status = STATUS_RUNNING};
    waiting->look_at_ms = clock_steady_ms() + CHECK_EVERY_MS;
    while (waiting->ids && waiting->ended < waiting->ids->count) {
        OWNED(job_state) struct job_state job = {0};
        if (!store_job_state(store, waiting->ids->items[waiting->ended], &job, err))
            return false;
        if (waiting->watch && !waiting->watch(waiting, &job, err))
            return false;
        if (!status_is_final(job.status)) {
            *pending = (struct pending){.id = job.id, .status = job.status};
            return true;
        }
        waiting_count_ended(waiting, &job);
        if (waiting->ids->count == 1) /* a server waits for one job at a time, and its focus would only grow */
            store_unfocus(store, job.id);
    }
    OWNED(kept_sandbox) struct kept_sandbox kept = {.state = KEPT_CLOSED};
    if (waiting->sandbox && !store_sandbox_get(store, waiting->sandbox, &kept, err))
        return false;
    pending->nothing = kept.state == KEPT_CLOSED;
    return true;
}

/* Releases the jobs of dead workers. One of the client's threads does so each second, from a second after the first
 * wait. */
static bool recover_if_due(struct client *client, struct error *err)
{
    _Atomic int64_t *next_ms = &client->waiters.recover_at_ms;
    int64_t due_ms = *next_ms;
    if (clock_steady_ms() < due_ms || !atomic_compare_exchange_strong(next_ms, &due_ms, NEVER_MS))
        return true;
    const bool recovered = !due_ms || client_recover(client, false, err);
    *next_ms = clock_steady_ms() + (recovered ? CHECK_EVERY_MS : RECOVER_AFTER_FAILURE_MS);
    return recovered;
}

/* Makes sure that somebody runs the jobs, or at least that a dead worker does not keep them. */
static bool ensure_progress(struct client *client, struct waiting *waiting, bool *runs_here, struct error *err)
{
    bool working;
    if (!client_check_worker(client, &working, err))
        return false;
    if (waiting->execute && !(working && *runs_here) && !presence_found(client->config->home)) {
        *runs_here = true;
        return client_work(client, waiting->ids, err);
    }
    const bool recovered = working || recover_if_due(client, err);
    return recovered || !waiting->sandbox; /* for jobs, the next worker reports the failure */
}

/* Jobs that end as they are submitted, as cached ones do, start no worker. Their hooks still need one. */
static bool ensure_hooks(struct client *client, const struct waiting *waiting, struct error *err)
{
    int64_t hook_ms, delivery_ms; /* a hook is not due before its job's delivery */
    if (!store_outbox_next_ms(client->store, OUTBOX_HOOK, &hook_ms, err) ||
        !store_outbox_next_ms(client->store, OUTBOX_DELIVERY, &delivery_ms, err))
        return false;
    if (min64(hook_ms, delivery_ms) > clock_now_ms() || presence_found(client->config->home))
        return true;
    return client_work(client, waiting->ids, err);
}

bool local_wait(const struct caller *caller, struct waiting *waiting, struct error *err)
{
    struct client *client = caller->client;
    OWNED(waiter) struct waiter waiter = {0};
    waiting->stopped = false;
    for (bool runs_here = false; !waiting->stopped;) {
        struct pending pending;
        if (!find_pending(client->store, waiting, &pending, err))
            return false;
        int64_t until_ms = waiting->deadline_ms ? waiting->deadline_ms : NEVER_MS;
        if (pending.nothing && waiting->execute && !waiter.client)
            return ensure_hooks(client, waiting, err);
        if (pending.nothing || clock_steady_ms() >= until_ms)
            break;
        if (!waiter.client || waiter.id != pending.id || waiter.status != pending.status) {
            if (!waiter_watch(&waiter, client, pending.id, pending.status, err))
                return false;
            continue; /* the job may have changed in between */
        }
        if (!ensure_progress(client, waiting, &runs_here, err))
            return false;
        if (waiting->watch || waiting->execute)
            until_ms = min64(until_ms, waiting->look_at_ms);
        waiting->stopped = waiter_sleep(&waiter, waiting->stop_fd ? waiting->stop_fd : -1, until_ms);
    }
    return true;
}

bool client_wait_or_cancel(const struct caller *caller, const struct receipt *receipt, struct waiting *waiting,
                           struct error *err)
{
    waiting->ids = &receipt->ids;
    if (!client_wait(caller, waiting, err))
        return false;
    if (!waiting->stopped)
        return client_stop(caller->client, WORKER_FINISH, err);

    waiting->signal = signals_take(waiting->stop_fd);
    OWNED_MEMORY char *reason = xasprintf("the command that submitted it got %s", signal_name(waiting->signal));
    waiting->ids = &receipt->created;
    waiting->ended = 0;
    memset(waiting->by_status, 0, sizeof(waiting->by_status));
    if (!client_withdraw(caller, receipt, reason, err) || !client_wait(caller, waiting, err))
        return false;
    if (waiting->stopped)
        return error_set(err,
                         "stopped before the jobs had ended; they are cancelled, and their worker will record that");
    /* Somebody else's job that runs here goes back to the queue. */
    return client_stop(caller->client, receipt->created.count < receipt->ids.count ? WORKER_INTERRUPT : WORKER_FINISH,
                       err);
}
