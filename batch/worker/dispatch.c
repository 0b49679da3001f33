/* Decides what runs when. Everything that takes long happens on other threads. */

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/cli/command.h"
#include "batch/worker/internal.h"
#include "batch/worker/notifier.h"
#include "batch/worker/recovery.h"
#include "batch/worker/scheduler.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "runtimes/sandbox/snapshot.h"

/* A death rings no bell, so other owners are looked at this often. */
#define WATCH_OTHERS_MS (2 * SECOND_MS)
/* Covers a submitter killed between its commit and its ring, and a wall clock that jumps. */
#define LONGEST_SLEEP_MS MINUTE_MS
#define AFTER_FAILURE_MS (5 * SECOND_MS)
/* A draining worker waits out a back-off this long. Longer ones are for a later worker, or cron would pile them up. */
#define DRAIN_PATIENCE_MS (5 * MINUTE_MS)

struct dispatcher {
    struct worker *worker;
    int64_t recovered_ms; /* all times here are steady */
    int64_t recover_at_ms;
    int64_t fire_at_ms;
    int64_t retry_at_ms;
    bool rung;
};

static int64_t steady_from_epoch(int64_t epoch_ms)
{
    return epoch_ms == NEVER_MS ? NEVER_MS : clock_steady_ms() + epoch_ms - clock_now_ms();
}

static void slot_free(struct slot *slot)
{
    claim_free(slot->claim);
    fd_cleanup(&slot->stop_fd);
    free(slot);
}

static void reap_slots(struct worker *worker)
{
    for (struct slot **link = &worker->slots, *slot; (slot = *link);) {
        if (!slot->done) {
            link = &slot->next;
            continue;
        }
        *link = slot->next;
        pthread_join(slot->thread, NULL);
        slot_free(slot);
    }
}

static bool pass_on_stops(struct dispatcher *state, struct error *err)
{
    struct worker *worker = state->worker;
    OWNED(ids) struct ids cancelled = {0};
    bool known =
        !worker->slots || !state->rung || store_cancel_requests(worker->store, worker->owner->name, &cancelled, err);
    for (struct slot *slot = worker->slots; slot; slot = slot->next) {
        for (size_t i = 0; i < cancelled.count; i++)
            slot->cancelled |= cancelled.items[i] == slot->claim->job_id;
        if (slot->cancelled || worker->stop == WORKER_INTERRUPT)
            eventfd_write(slot->stop_fd, 1);
    }
    return known;
}

static void recover_if_due(struct dispatcher *state)
{
    struct worker *worker = state->worker;
    if (state->rung) /* perhaps by a new owner */
        state->recover_at_ms = min64(state->recover_at_ms, state->recovered_ms + WATCH_OTHERS_MS);
    if (clock_steady_ms() < state->recover_at_ms)
        return;
    struct error err;
    bool others = true, recovered = recover(worker->config, worker->store, worker->owner->name, &others, &err);
    if (!recovered)
        notice("%s", err.message);
    state->recovered_ms = clock_steady_ms() + (recovered ? 0 : 3 * AFTER_FAILURE_MS);
    state->recover_at_ms = state->recovered_ms + (others ? WATCH_OTHERS_MS : LONGEST_SLEEP_MS);
}

/* What the clock brings: firings, or the expiry of a kept sandbox. */
static bool fire_if_due(struct dispatcher *state, struct error *err)
{
    struct worker *worker = state->worker;
    if (worker->options.role == WORKER_KEEPS) {
        int64_t due_ms = NEVER_MS;
        bool checked = keeper_check(worker, &due_ms, err);
        state->fire_at_ms = steady_from_epoch(due_ms);
        return checked;
    }
    /* A draining worker fires what is due when it starts, or a busy schedule would keep it for ever. */
    bool lasts = !worker->options.drain;
    if (worker->options.role != WORKER_SERVES || (!lasts && state->fire_at_ms == NEVER_MS))
        return true;
    int64_t now_ms = clock_now_ms(), next_ms = NEVER_MS;
    bool fired = scheduler_fire_due(worker->store, worker->config, now_ms, &next_ms, err);
    bool catching_up = next_ms <= now_ms; /* a long catch-up comes in parts */
    state->fire_at_ms = lasts || catching_up ? steady_from_epoch(next_ms) : NEVER_MS;
    return fired;
}

/* What is free, or false when no slot is. */
static bool describe_room(const struct worker *worker, struct claim_request *request)
{
    *request = (struct claim_request){
        .owner = worker->owner->name,
        .focused = worker->options.role == WORKER_FOCUSED,
        .sandbox = worker->kept_id,
        .idle = true,
        .memory_bytes = worker->options.memory_bytes,
        .cpu_millis = worker->options.cpu_millis,
    };
    int64_t free_slots = worker->options.slots;
    for (const struct slot *slot = worker->slots; slot; slot = slot->next, free_slots--) {
        const struct spec *spec = slot->claim->spec;
        if (!slot->claim->attempt || same_text(spec->runtime, "kubernetes"))
            continue;
        request->idle = false;
        request->memory_bytes -= spec->limits.memory_bytes;
        request->cpu_millis -= spec->limits.cpu_millis;
    }
    return free_slots > 0;
}

static bool start_slot(struct worker *worker, struct claim *claim, struct error *err)
{
    struct slot *slot = xcalloc(1, sizeof(*slot));
    slot->worker = worker;
    slot->claim = claim;
    slot->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (slot->stop_fd < 0 ? error_errno(err, "cannot start a job") : thread_start(&slot->thread, slot_run, slot, err)) {
        slot->next = worker->slots;
        worker->slots = slot;
        return true;
    }
    OWNED(outcome) struct outcome outcome = outcome_blank();
    outcome_set(&outcome, STATUS_ERROR, REASON_INTERNAL, "%s", err->message);
    outcome.transient = true;
    store_finish(worker->store, claim, &outcome, err);
    slot_free(slot);
    return false;
}

static bool fill_slots(struct dispatcher *state, struct error *err)
{
    struct worker *worker = state->worker;
    struct claim_request request;
    state->retry_at_ms = NEVER_MS;
    while (worker->stop == WORKER_GO_ON && describe_room(worker, &request)) {
        /* Asked first, so that a back-off which ends between the two questions is not missed by both. */
        int64_t due_ms;
        struct claim *claim;
        if (!store_next_retry_ms(worker->store, request.focused, &due_ms, err) ||
            !store_claim(worker->store, &request, &claim, err))
            return false;
        if (!claim) {
            state->retry_at_ms = max64(steady_from_epoch(due_ms), clock_steady_ms() + 10);
            return true;
        }
        if (!start_slot(worker, claim, err))
            return false;
    }
    return true;
}

static void stop_serving(struct worker *worker)
{
    if (worker->serving_fd < 0)
        return;
    fd_cleanup(&worker->serving_fd);
    bell_ring(worker->config->home, BELL_RESULT); /* whoever handed a job over must now run it */
}

static bool step(struct dispatcher *state, struct error *err)
{
    struct worker *worker = state->worker;
    reap_slots(worker);
    if (!pass_on_stops(state, err))
        return false;
    if (worker->stop != WORKER_GO_ON) {
        stop_serving(worker);
        state->recover_at_ms = state->fire_at_ms = state->retry_at_ms = NEVER_MS;
        return true;
    }
    recover_if_due(state);
    bool fired = fire_if_due(state, err);
    return fill_slots(state, err) && fired;
}

static bool has_ended(const struct dispatcher *state)
{
    const struct worker *worker = state->worker;
    bool drained = worker->options.drain && state->fire_at_ms == NEVER_MS &&
                   state->retry_at_ms > clock_steady_ms() + DRAIN_PATIENCE_MS;
    return !worker->slots && (worker->stop != WORKER_GO_ON || drained);
}

static void doze(struct dispatcher *state, int64_t until_ms)
{
    struct worker *worker = state->worker;
    struct pollfd watched[] = {{bell_fd(worker->bell), POLLIN, 0}, {worker->wake_fd, POLLIN, 0}};
    int ready =
        poll(watched, COUNT_OF(watched), clock_poll_timeout(min64(until_ms, clock_steady_ms() + LONGEST_SLEEP_MS)));
    state->rung = ready == 0 || watched[0].revents;
    eventfd_t count;
    if (watched[0].revents)
        bell_clear(worker->bell);
    if (watched[1].revents)
        eventfd_read(worker->wake_fd, &count);
}

void *dispatch(void *argument)
{
    struct worker *worker = argument;
    struct dispatcher state = {.worker = worker, .fire_at_ms = worker->options.role == WORKER_SERVES ? 0 : NEVER_MS};
    struct error err;
    struct notifier *notifier = NULL;
    if (worker->config->on_finish.count &&
        !(notifier = notifier_start(worker->config, worker->store, worker->owner->name, &err)))
        worker_survives(worker, &err);
    for (;;) {
        bool stepped = step(&state, &err);
        if (!stepped)
            worker_survives(worker, &err);
        if (has_ended(&state))
            break;
        doze(&state, stepped ? min64(state.recover_at_ms, min64(state.fire_at_ms, state.retry_at_ms))
                             : clock_steady_ms() + AFTER_FAILURE_MS);
        state.rung |= !stepped; /* what the last ring was for may be undone */
    }
    stop_serving(worker);
    if (worker->options.role == WORKER_KEEPS && !keeper_close(worker, &err))
        worker_survives(worker, &err);
    if (notifier)
        notifier_finish(notifier, worker->stop == WORKER_INTERRUPT);
    pool_free(TAKE(worker->pool));
    snapshot_prune(worker->config);
    eventfd_write(worker->ended_fd, 1);
    return NULL;
}
