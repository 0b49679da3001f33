/* One claim, from start to record. */

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "batch/output/notice.h"
#include "batch/worker/call_recorder.h"
#include "batch/worker/presence.h"
#include "batch/worker/recording.h"
#include "batch/worker/setups.h"
#include "jobs/base/clock.h"
#include "runtimes/sandbox/profile.h"

/* How long a worker waits for a runtime to come back. */
#define RUNTIME_PATIENCE_MS (10 * MINUTE_MS)

/* False if the descriptor became readable first. */
static bool sleep_unless(int fd, int64_t duration_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)duration_ms) == 0;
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
    while (sleep_unless(slot->stop_fd, 2 * SECOND_MS) && clock_steady_ms() < deadline_ms)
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
                        struct outcome *outcome)
{
    struct pool *pool = slot->worker->pool;
    struct sandbox *box = pool_take(pool, profile, cold_only, slot->stop_fd, attempt->events, outcome);
    if (!box)
        return false;
    attempt_run(attempt, box, outcome);
    bool stale = !box->idle && !outcome->started && box->mode != START_COLD;
    if (box->idle)
        pool_return(pool, box);
    else
        slot_destroy_sandbox(slot, box, outcome);
    return stale && outcome->status != STATUS_CANCELLED;
}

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
}

static void run_fresh(struct slot *slot, const struct attempt *attempt, struct outcome *outcome)
{
    OWNED(slot_profile) struct profile profile = {0};
    if (!slot_profile(slot, attempt, &profile, outcome))
        return;
    profile.group = attempt->spec->shared && !json_array_size(attempt->spec->mounts) ? slot->claim->group : 0;
    /* No other job could use a sandbox that waits for a set-up's build. */
    if (try_sandbox(slot, attempt, &profile, attempt->spec->builds_setup, outcome)) {
        outcome_cleanup(outcome);
        try_sandbox(slot, attempt, &profile, true, outcome);
    }
}

/* A stop shows as `cancelled`, or as a start that was given up. Which it was, only the worker knows. */
static void name_cause_of_stop(const struct slot *slot, struct outcome *outcome)
{
    bool stopped = outcome->status == STATUS_CANCELLED || (!outcome->started && !sleep_unless(slot->stop_fd, 0));
    if (!stopped)
        return;
    outcome->transient = false;
    if (slot->cancelled)
        outcome_set(outcome, STATUS_CANCELLED, REASON_CANCELLED, "cancelled while it ran");
    else
        outcome_set(outcome, STATUS_INTERRUPTED, REASON_WORKER_STOPPED, "its worker was told to stop");
}

static void run_claim(struct slot *slot)
{
    struct worker *worker = slot->worker;
    struct claim *claim = slot->claim;
    OWNED(event_log) struct event_log events = {.slot = slot};
    OWNED(outcome) struct outcome outcome = outcome_blank();
    bool moved_on = false; /* the claim is over, and has no outcome */
    struct call_recorder *calls = NULL;
    struct attempt attempt = {
        .job_id = claim->job_id,
        .number = claim->attempt,
        .spec = claim->spec,
        .policy = claim->policy,
        .pack = &claim->pack,
        .began_ms = clock_steady_ms(),
        .stop_fd = slot->stop_fd,
        .terminal = worker->options.terminal,
        .events = event_log_sink(&events),
    };
    for (enum live_file file = 0; file < LIVE_FILE_COUNT; file++)
        attempt.live_paths[file] =
            presence_live_path(worker->config->home, worker->owner->name, claim->job_id, claim->attempt, file);

    struct error err;
    record_await_room(slot);
    if (!store_open_pack(worker->store, claim, &err) ||
        (claim->attempt && claim->spec->services.count && !(calls = call_recorder_start(slot, &attempt, &err)))) {
        outcome_set(&outcome, STATUS_ERROR, REASON_INTERNAL, "%s", err.message);
        outcome.transient = err.kind == ERROR_TRANSIENT;
    } else if (!claim->attempt) {
        moved_on = gather_inputs(slot, &attempt, &events, &outcome);
    } else if (worker->options.role == WORKER_KEEPS) {
        keeper_run_step(slot, &attempt, &outcome);
    } else {
        run_fresh(slot, &attempt, &outcome);
    }
    call_recorder_finish(calls, &outcome.findings);
    name_cause_of_stop(slot, &outcome);
    if (!moved_on)
        record_ending(slot, &events, &outcome);
    for (enum live_file file = 0; file < LIVE_FILE_COUNT; file++) {
        unlink(attempt.live_paths[file]);
        free(attempt.live_paths[file]);
    }
}

void *slot_run(void *argument)
{
    struct slot *slot = argument;
    run_claim(slot);
    slot->done = true;
    worker_wake(slot->worker);
    return NULL;
}
