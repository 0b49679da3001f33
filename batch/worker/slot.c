/* A slot's thread. It opens the claimed job's pack, does what the claim's kind asks for, and records how that ended. */

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "batch/worker/build_cache.h"
#include "batch/worker/call_recorder.h"
#include "batch/worker/case_runner.h"
#include "batch/worker/presence.h"
#include "batch/worker/recording.h"
#include "batch/worker/replay_changes.h"
#include "batch/worker/slot_sandbox.h"
#include "jobs/base/clock.h"

/* The cases of a job that shares with no other are a group of their own. */
static void choose_group(const struct slot *slot, struct profile *profile)
{
    const struct claim *claim = slot->claim;
    const bool shares = claim->reuse.kind != REUSE_NONE;
    if ((!shares && !claim->spec->cases) || json_array_size(claim->spec->mounts))
        return;
    OWNED_MEMORY char *name =
        shares ? xstrdup(claim->reuse.key)
               : xasprintf("job %lld attempt %lld", (long long)claim->job_id, (long long)claim->attempt);
    struct digest key = digest_of(name, strlen(name));
    key.hex[15] = '\0';
    profile->group = strtoll(key.hex, NULL, 16);
    profile->group_is_brief = claim->reuse.kind != REUSE_TOKEN;
}

static void run_in_pool(struct slot *slot, const struct attempt *attempt, struct outcome *outcome)
{
    OWNED(slot_profile) struct profile profile = {0};
    if (!slot_profile(slot, attempt, &profile, outcome))
        return;
    choose_group(slot, &profile);
    if (attempt->spec->cases)
        cases_run(slot, attempt, &profile, outcome);
    else if (attempt->spec->build_scope)
        build_cache_run(slot, attempt, &profile, outcome);
    else
        slot_run_in_pool(slot, attempt, &profile, false, outcome);
}

/* A stop shows as `cancelled`, or as a start that was given up. Which it was, only the worker knows. */
static void name_cause_of_stop(const struct slot *slot, struct outcome *outcome)
{
    bool stopped = outcome->status == STATUS_CANCELLED || (!outcome->started && fd_ready(slot->stop_fd, POLLIN, 0));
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
        .interrupt_fd = worker->interrupt_fd,
        .terminal = worker->options.terminal,
        .events = {.record = event_log_record, .context = &events},
    };
    for (enum live_file file = 0; file < LIVE_FILE_COUNT; file++)
        attempt.live_paths[file] =
            presence_live_path(worker->config->home, worker->owner->name, claim->job_id, claim->attempt, file);

    struct error err;
    record_await_room(slot);
    bool prepared = store_open_pack(worker->store, claim, &err);
    if (prepared && claim->kind != CLAIM_GATHER && claim->spec->services.count) {
        calls = call_recorder_start(slot, &attempt, &err);
        prepared = calls != NULL;
    }
    if (!prepared) {
        outcome_set(&outcome, STATUS_ERROR, REASON_INTERNAL, "%s", err.message);
        outcome.transient = err.kind == ERROR_TRANSIENT;
    } else if (claim->kind == CLAIM_GATHER) {
        moved_on = gather_inputs(slot, &attempt, &events, &outcome);
    } else if (claim->kind == CLAIM_STEP) {
        keeper_run_step(slot, &attempt, &outcome);
    } else {
        run_in_pool(slot, &attempt, &outcome);
    }
    call_recorder_finish(calls, &outcome.findings);
    replay_note_changes(slot, &outcome);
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
