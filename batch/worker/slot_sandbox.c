#include "batch/worker/slot_sandbox.h"

#include <poll.h>

#include "batch/output/notice.h"
#include "batch/worker/setups.h"
#include "jobs/base/clock.h"

/* How long a worker waits for a runtime to come back. */
#define RUNTIME_PATIENCE_MS (10 * MINUTE_MS)

bool slot_profile(const struct slot *slot, const struct attempt *attempt, struct profile *out, struct outcome *outcome)
{
    struct error err;
    const struct backend *backend = backend_find(attempt->spec->runtime, &err);
    if (backend && profile_for_job(backend, attempt->spec, attempt->policy, attempt->pack, out, &err))
        return setups_mount(slot, out, outcome);
    outcome_set(outcome, STATUS_ERROR, REASON_START_FAILED, "%s", err.message);
    return false;
}

void slot_profile_cleanup(struct profile *profile)
{
    image_close(profile->setup);
    setups_free_layers(profile->layers);
}

/* The job must not run again while this sandbox might still be running it. */
void slot_destroy_sandbox(struct slot *slot, struct sandbox *box, struct outcome *outcome)
{
    struct error err;
    OWNED_MEMORY char *folder = xstrdup(box->folder);
    if (sandbox_destroy(box, &err) || !outcome->started)
        return;
    notice("cannot remove the sandbox of job %lld: %s; trying again", (long long)slot->claim->job_id, err.message);
    const int64_t deadline_ms = clock_steady_ms() + RUNTIME_PATIENCE_MS;
    while (!fd_ready(slot->stop_fd, POLLIN, 2 * SECOND_MS) && clock_steady_ms() < deadline_ms)
        if (sandbox_sweep(&slot->worker->owner->context, folder, &err))
            return;
    if (!slot->cancelled)
        outcome_set(outcome, STATUS_ERROR, REASON_RUNTIME_UNREACHABLE,
                    "its sandbox may still exist, so the job is not run again (%s); it had ended as: %s", err.message,
                    outcome->reason);
    outcome->transient = false;
}

/* Returns true if the job never started because a sandbox that had been waiting was no good. */
static bool try_sandbox(struct slot *slot, const struct attempt *attempt, const struct profile *profile, bool cold_only,
                        bool last_use, struct outcome *outcome)
{
    struct pool *pool = slot->worker->pool;
    struct sandbox *box = pool_take(pool, profile, cold_only, slot->stop_fd, attempt->events, outcome);
    if (!box)
        return false;
    attempt_run(attempt, box, outcome);
    bool stale = !box->idle && !outcome->started && box->mode != START_COLD;
    if (!box->idle)
        slot_destroy_sandbox(slot, box, outcome);
    else if (last_use)
        pool_discard(pool, box);
    else
        pool_return(pool, box);
    return stale && outcome->status != STATUS_CANCELLED;
}

void slot_run_in_pool(struct slot *slot, const struct attempt *attempt, const struct profile *profile, bool last_use,
                      struct outcome *outcome)
{
    /* No other job could use a sandbox that waits for a set-up's build. */
    if (try_sandbox(slot, attempt, profile, attempt->spec->builds_setup, last_use, outcome)) {
        outcome_cleanup(outcome);
        try_sandbox(slot, attempt, profile, true, last_use, outcome);
    }
}
