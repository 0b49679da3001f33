/* A worker that holds one kept sandbox, and runs its steps in it. */

#include "batch/worker/internal.h"
#include "jobs/base/clock.h"
#include "runtimes/sandbox/profile.h"
#include "store/queue/sandboxes.h"

/* The longest that a kept sandbox lives on a runtime with a deadline of its own. */
#define KEPT_LIFETIME_MS (7 * DAY_MS)

struct worker *worker_keep(const struct config *config, struct store *store, const struct job *first, const char *scope,
                           int64_t idle_ms, struct terminal *terminal, int64_t *id, struct error *err)
{
    OWNED(worker)
    struct worker *worker = worker_new(
        config, store, &(struct worker_options){.role = WORKER_KEEPS, .slots = 1, .terminal = terminal}, err);
    if (!worker)
        return NULL;
    struct kept_request request = {worker->owner->name, scope, first->spec, first->policy, idle_ms};
    if (!store_sandbox_open(store, &request, &worker->kept_id, err) || !worker_start(worker, err))
        return NULL;
    *id = worker->kept_id;
    return TAKE(worker);
}

static struct sandbox *start_kept(struct slot *slot, const struct attempt *attempt, struct outcome *outcome)
{
    OWNED(slot_profile) struct profile profile = {0};
    if (!slot_profile(slot, attempt, &profile, outcome))
        return NULL;
    profile.lifetime_ms = KEPT_LIFETIME_MS;
    profile.kept = true;
    return pool_take(slot->worker->pool, &profile, true, slot->stop_fd, attempt->events, outcome);
}

void keeper_run_step(struct slot *slot, const struct attempt *attempt, struct outcome *outcome)
{
    struct worker *worker = slot->worker;
    struct sandbox *box = worker->kept ? TAKE(worker->kept) : start_kept(slot, attempt, outcome);
    if (box)
        attempt_run(attempt, box, outcome);
    if (box && box->idle) {
        box->mode = START_REUSED;
        worker->kept = box;
        if (outcome->status == STATUS_CANCELLED && worker->stop == WORKER_INTERRUPT)
            outcome->lost_sandbox = worker->kept_id; /* keeper_close is about to destroy it */
        return;
    }
    if (box)
        slot_destroy_sandbox(slot, box, outcome);
    /* A new sandbox would not have the files, so there is no going on. */
    outcome->lost_sandbox = worker->kept_id;
    worker_ask(worker, WORKER_FINISH);
}

bool keeper_check(struct worker *worker, int64_t *due_ms, struct error *err)
{
    if (!store_sandbox_expire(worker->store, worker->kept_id, due_ms, err))
        return false;
    if (!*due_ms)
        worker_ask(worker, WORKER_FINISH);
    return true;
}

bool keeper_close(struct worker *worker, struct error *err)
{
    return (!worker->kept || sandbox_destroy(TAKE(worker->kept), err)) &&
           store_sandbox_closed(worker->store, worker->kept_id, "its keeper was stopped", err);
}
