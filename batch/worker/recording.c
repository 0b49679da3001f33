#include "batch/worker/recording.h"

#include <poll.h>

#include "batch/output/notice.h"
#include "jobs/base/clock.h"
#include "store/connection/reserve.h"

/* A round is a second. */
enum {
    ENDING_ROUNDS = 30,  /* how long a worker that is expected to end waits for the store */
    CRAMPED_ROUNDS = 15, /* how long a write that is too large holds up the jobs that might fit */
    REFUSAL_ROUNDS = 30, /* how often the store may refuse an outcome, other than for want of room */
};

/* With less free than this no other job could be recorded either, so waiting costs nothing. */
#define CRAMPED_LEAST_BYTES (128 * KIB)
#define SHED_OUTPUT_BYTES (16 * KIB)

static bool disk_is_full(const struct slot *slot)
{
    return store_free_bytes(slot->worker->config->home) < CRAMPED_LEAST_BYTES;
}

void record_await_room(struct slot *slot)
{
    for (int64_t round = 0; disk_is_full(slot) && (round < ENDING_ROUNDS || worker_lasts(slot->worker)); round++) {
        if (round == 0)
            notice("job %lld waits: the disk that holds %s is full", (long long)slot->claim->job_id,
                   slot->worker->config->home);
        if (fd_ready(slot->stop_fd, POLLIN, SECOND_MS))
            return;
    }
}

static bool write_in_reserve(struct slot *slot, record_fn *write, void *context)
{
    const char *home = slot->worker->config->home;
    store_reserve_spend(home);
    bool written = write(slot, context, true, IGNORED_ERROR);
    store_reserve_make(home);
    return written;
}

bool record_patiently(struct slot *slot, record_fn *write, void *context)
{
    struct worker *worker = slot->worker;
    struct error err;
    for (int64_t round = 1, cramped = 0; !write(slot, context, cramped >= CRAMPED_ROUNDS, &err); round++) {
        bool full = err.code == CODE_DISK_FULL;
        cramped = full && !disk_is_full(slot) ? cramped + 1 : 0;
        error_wrap(&err, "cannot record job %lld", (long long)slot->claim->job_id);
        if (round == 1)
            notice("%s; trying again", err.message);
        bool interrupted = fd_ready(worker->interrupt_fd, POLLIN, SECOND_MS);
        if (!interrupted && err.kind == ERROR_TRANSIENT && round % ENDING_ROUNDS != 0)
            continue;
        if (full && !worker_lasts(worker) && write_in_reserve(slot, write, context))
            return true;
        if (!worker_survives(worker, &err))
            return false;
    }
    return true;
}

static void shorten(struct output *output)
{
    output->truncated |= output->kept.size > SHED_OUTPUT_BYTES;
    output->kept.size = (size_t)min64((int64_t)output->kept.size, SHED_OUTPUT_BYTES);
}

/* Records an error in the outcome's place, and leaves the outcome whole in case that fails too. */
static bool finish_without_content(struct slot *slot, const struct outcome *outcome, struct error *err)
{
    bool full = err->code == CODE_DISK_FULL;
    OWNED_MEMORY char *reason = xasprintf("it ended as %s, but its artifacts and output could not be stored: %s%s",
                                          status_name(outcome->status), err->message,
                                          full ? "; free some space (`sandbatch gc` can), then `retry` it" : "");
    struct outcome lean = *outcome;
    lean.status = STATUS_ERROR;
    lean.reason_code = full ? REASON_DISK_FULL : REASON_INTERNAL;
    lean.reason = reason;
    lean.transient = false;
    lean.artifact_count = 0;
    lean.case_count = 0;
    lean.result = NULL;
    lean.findings = (struct findings){0};
    shorten(&lean.out);
    shorten(&lean.err);
    return store_finish(slot->worker->store, slot->claim, &lean, err);
}

struct ending {
    struct event_log *events;
    struct outcome *outcome;
    int refusals;
};

static bool write_whole(struct slot *slot, const struct ending *ending, struct error *err)
{
    return event_log_flush(ending->events, err) && store_finish(slot->worker->store, slot->claim, ending->outcome, err);
}

static bool write_ending(struct slot *slot, void *context, bool may_shed, struct error *err)
{
    struct ending *ending = context;
    struct outcome *outcome = ending->outcome;
    if (write_whole(slot, ending, err))
        return true;
    /* The room that is missing may be what the artifacts' own temporary file takes. */
    if (err->code == CODE_DISK_FULL && spool_move_to_memory(outcome->spool) && write_whole(slot, ending, err))
        return true;
    ending->refusals += err->kind != ERROR_TRANSIENT;
    bool hopeless = err->code == CODE_DISK_FULL ? may_shed : ending->refusals >= REFUSAL_ROUNDS;
    return hopeless && finish_without_content(slot, outcome, err);
}

void record_ending(struct slot *slot, struct event_log *events, struct outcome *outcome)
{
    /* A runtime that could not write its own files says so in words of its own, if at all. */
    if (outcome->reason_code == REASON_START_FAILED && !outcome->started && disk_is_full(slot)) {
        outcome_set(outcome, STATUS_ERROR, REASON_DISK_FULL, "the disk that holds %s is full: %s",
                    slot->worker->config->home, outcome->reason);
        outcome->transient = true;
    }
    record_patiently(slot, write_ending, &(struct ending){events, outcome, 0});
}
