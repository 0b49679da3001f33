/* A worker that holds one kept sandbox, and runs its steps in it. */

#include "batch/worker/slot_sandbox.h"
#include "jobs/base/clock.h"
#include "store/queue/sandboxes.h"

/* The longest that a kept sandbox lives on a runtime with a deadline of its own. */
#define KEPT_LIFETIME_MS (7 * DAY_MS)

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
    struct sandbox *box = TAKE(worker->kept);
    if (!box)
        box = start_kept(slot, attempt, outcome);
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
    if (worker->kept && !sandbox_destroy(TAKE(worker->kept), err))
        return false;
    return store_sandbox_closed(worker->store, worker->kept_id, "its keeper was stopped", err);
}
