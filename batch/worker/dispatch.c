/* The worker's main thread. It starts queued jobs, passes cancels on to running ones, and starts each chore when that
 * is due. It does nothing slow itself: every job and every chore has a thread of its own. All times here are steady. */

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/output/notice.h"
#include "batch/worker/background.h"
#include "batch/worker/internal.h"
#include "batch/worker/outbox.h"
#include "batch/worker/recovery.h"
#include "batch/worker/scheduler.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "jobs/policy/runtime.h"
#include "runtimes/sandbox/snapshot.h"
#include "store/queue/workers.h"

/* Nothing announces a worker's death, so while there are other workers we look this often. */
#define WATCH_OTHERS_MS (2 * SECOND_MS)
/* In case a submitter was killed before it could wake the workers, or the wall clock has jumped. */
#define LONGEST_SLEEP_MS MINUTE_MS
#define AFTER_FAILURE_MS (10 * SECOND_MS)
/* `work --drain` waits this long for a job's next attempt. If it waited longer, cron would pile workers up. */
#define DRAIN_PATIENCE_MS (5 * MINUTE_MS)

/* Slow work that comes up again and again. */
struct chore {
    background_fn *work;
    void *context;
    bool essential;             /* its failure is the worker's; any other is only printed */
    struct background *running; /* or NULL */
    int64_t retry_at_ms;        /* 0 unless it failed last time */
};

struct dispatcher {
    struct worker *worker;
    struct chore recovery, schedules, heartbeat;
    struct outbox *outbox;
    int64_t started_epoch_ms;
    _Atomic int64_t heartbeat_due_ms;
    _Atomic int64_t recovered_ms;
    atomic_bool other_workers; /* may exist */
    int64_t next_attempt_ms;   /* when the first job that waits to be retried is due */
    int64_t wake_at_ms;
    bool store_changed; /* perhaps, since the last step */
};

static int64_t steady_from_epoch(int64_t epoch_ms)
{
    return epoch_ms == NEVER_MS ? NEVER_MS : clock_steady_ms() + epoch_ms - clock_now_ms();
}

static void wake_by(struct dispatcher *state, int64_t at_ms)
{
    state->wake_at_ms = min64(state->wake_at_ms, at_ms);
}

/* Chores. */

/* Starts the chore if it is due and is not running. */
static void tend(struct dispatcher *state, struct chore *chore, int64_t due_ms)
{
    due_ms = chore->retry_at_ms ? chore->retry_at_ms : due_ms;
    if (chore->running || due_ms > clock_steady_ms()) {
        wake_by(state, chore->running ? NEVER_MS : due_ms);
        return;
    }
    struct error err;
    if (!(chore->running = background_start(chore->work, chore->context, state->worker->wake_fd, &err))) {
        worker_survives(state->worker, &err);
        wake_by(state, clock_steady_ms() + AFTER_FAILURE_MS);
    }
}

/* Takes the chore's result if it has ended, or with `wait` once it has. */
static void reap_chore(struct worker *worker, struct chore *chore, bool wait)
{
    if (!chore->running || !(wait || background_done(chore->running)))
        return;
    struct error err;
    bool succeeded = background_join(TAKE(chore->running), &err);
    chore->retry_at_ms = succeeded ? 0 : clock_steady_ms() + AFTER_FAILURE_MS;
    if (!succeeded && chore->essential)
        worker_survives(worker, &err);
    else if (!succeeded)
        notice("%s", err.message);
}

static bool recover_dead_workers(void *context, struct error *err)
{
    struct dispatcher *state = context;
    struct worker *worker = state->worker;
    bool others = true;
    state->other_workers = false;
    bool recovered = recover(worker->config, worker->store, worker->owner->name, &others, err);
    if (others)
        state->other_workers = true;
    state->recovered_ms = clock_steady_ms();
    return recovered;
}

static bool send_heartbeat(void *context, struct error *err)
{
    struct dispatcher *state = context;
    const struct worker *worker = state->worker;
    state->heartbeat_due_ms = clock_steady_ms() + WORKER_HEARTBEAT_MS;
    if (!store_worker_seen(worker->store, worker->owner->name, worker->options.slots, worker->options.drain, err))
        return false;
    return scheduler_follow_clock(worker->store, clock_now_ms(), err);
}

static bool tend_schedules(struct dispatcher *state, struct error *err)
{
    int64_t due_ms;
    if (!store_schedules_next_ms(state->worker->store, &due_ms, err))
        return false;
    /* A draining worker fires only what was due when it started, or a frequent schedule would keep it for ever. */
    if (!state->worker->options.drain || due_ms <= state->started_epoch_ms)
        tend(state, &state->schedules, steady_from_epoch(due_ms));
    return true;
}

static bool check_kept_sandbox(struct dispatcher *state, struct error *err)
{
    int64_t expiry_ms;
    if (!keeper_check(state->worker, &expiry_ms, err))
        return false;
    wake_by(state, steady_from_epoch(expiry_ms));
    return true;
}

/* Jobs. */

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

/* Stops the jobs that were cancelled, and all of them once the worker is interrupted. */
static bool stop_jobs(struct dispatcher *state, struct error *err)
{
    struct worker *worker = state->worker;
    OWNED(ids) struct ids cancelled = {0};
    bool known = !worker->slots || !state->store_changed ||
                 store_cancel_requests(worker->store, worker->owner->name, &cancelled, err);
    for (struct slot *slot = worker->slots; slot; slot = slot->next) {
        for (size_t i = 0; i < cancelled.count; i++)
            slot->cancelled |= cancelled.items[i] == slot->claim->job_id;
        if (slot->cancelled || worker->stop == WORKER_INTERRUPT)
            eventfd_write(slot->stop_fd, 1);
    }
    return known;
}

/* Fills in what the running jobs leave free. False when they take every slot. */
static bool free_capacity(const struct worker *worker, struct claim_request *request)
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
        if (slot->claim->kind == CLAIM_GATHER || runtime_named(spec->runtime)->remote)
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
    *slot = (struct slot){.worker = worker, .claim = claim, .stop_fd = eventfd(0, EFD_CLOEXEC), .next = worker->slots};
    if ((slot->stop_fd >= 0 || error_errno(err, "cannot start a job")) &&
        thread_start(&slot->thread, slot_run, slot, err)) {
        worker->slots = slot;
        return true;
    }
    OWNED(outcome) struct outcome outcome = outcome_blank();
    outcome_set(&outcome, STATUS_ERROR, REASON_INTERNAL, "%s", err->message);
    outcome.transient = true;
    /* Unrecorded, the job would stay ours and never run. Once we have ended, another worker recovers it. */
    if (!store_finish(worker->store, claim, &outcome, err))
        worker_fail(worker, err);
    slot_free(slot);
    return false;
}

static bool start_jobs(struct dispatcher *state, struct error *err)
{
    struct worker *worker = state->worker;
    struct claim_request request;
    state->next_attempt_ms = NEVER_MS;
    while (worker->stop == WORKER_GO_ON && free_capacity(worker, &request)) {
        /* In this order, so that a job which becomes due between the two calls is seen by one of them. */
        int64_t due_ms;
        struct claim *claim;
        if (!store_next_retry_ms(worker->store, request.focused, &due_ms, err) ||
            !store_claim(worker->store, &request, &claim, err))
            return false;
        if (!claim) {
            state->next_attempt_ms = max64(steady_from_epoch(due_ms), clock_steady_ms() + 10);
            wake_by(state, state->next_attempt_ms);
            return true;
        }
        if (!start_slot(worker, claim, err))
            return false;
    }
    return true;
}

/* The loop. */

static void stop_serving(struct dispatcher *state)
{
    struct worker *worker = state->worker;
    /* Packing can take minutes. A firing is one transaction, so one that is cut short simply stays due. */
    if (state->schedules.running)
        background_abandon(TAKE(state->schedules.running), scheduler_free);
    else
        scheduler_free(state->schedules.context);
    state->schedules.context = NULL;
    if (worker->serving_fd < 0)
        return;
    fd_cleanup(&worker->serving_fd);
    wakeup_send(worker->config->home, WAKE_RESULT); /* a `run` that left its jobs to us must now run them itself */
}

static bool step(struct dispatcher *state, struct error *err)
{
    struct worker *worker = state->worker;
    reap_slots(worker);
    reap_chore(worker, &state->recovery, false);
    reap_chore(worker, &state->schedules, false);
    reap_chore(worker, &state->heartbeat, false);
    if (worker->stop != WORKER_GO_ON)
        stop_serving(state);
    if (!stop_jobs(state, err) || !start_jobs(state, err))
        return false;
    outbox_send_due(state->outbox, &state->wake_at_ms);
    if (worker->stop != WORKER_GO_ON)
        return true;
    tend(state, &state->recovery, state->recovered_ms + (state->other_workers ? WATCH_OTHERS_MS : LONGEST_SLEEP_MS));
    if (worker->options.role == WORKER_KEEPS)
        return check_kept_sandbox(state, err);
    return !state->schedules.context || tend_schedules(state, err);
}

static bool has_ended(const struct dispatcher *state)
{
    const struct worker *worker = state->worker;
    bool drained = worker->options.drain && !state->recovery.running && !state->schedules.running &&
                   state->next_attempt_ms > clock_steady_ms() + DRAIN_PATIENCE_MS;
    return !worker->slots && (worker->stop != WORKER_GO_ON || drained);
}

static void sleep_until_needed(struct dispatcher *state)
{
    struct worker *worker = state->worker;
    struct pollfd watched[] = {{wakeup_fd(worker->wakeup), POLLIN, 0}, {worker->wake_fd, POLLIN, 0}};
    int ready = poll(watched, COUNT_OF(watched), clock_poll_timeout(state->wake_at_ms));
    state->store_changed = ready == 0 || watched[0].revents;
    if (watched[0].revents) {
        wakeup_clear(worker->wakeup);
        state->other_workers = true; /* each wakes the others when it starts */
    }
    if (watched[1].revents)
        eventfd_read(worker->wake_fd, &(eventfd_t){0});
}

static void wind_down(struct dispatcher *state)
{
    struct worker *worker = state->worker;
    struct error err;
    stop_serving(state);
    if (worker->options.role == WORKER_KEEPS && !keeper_close(worker, &err))
        worker_survives(worker, &err);
    reap_chore(worker, &state->recovery, true);
    reap_chore(worker, &state->heartbeat, true);
    pool_free(TAKE(worker->pool));
    outbox_finish(TAKE(state->outbox));
    if (worker->options.role == WORKER_SERVES && !store_worker_ended(worker->store, worker->owner->name, &err))
        notice("%s", err.message);
    snapshot_prune(worker->config);
}

void *dispatch(void *argument)
{
    struct worker *worker = argument;
    struct dispatcher state = {
        .worker = worker,
        .recovery = {recover_dead_workers, &state},
        .schedules = {scheduler_fire_now, TAKE(worker->scheduler), .essential = true},
        .outbox = outbox_new(worker),
        .heartbeat = {send_heartbeat, &state},
        .heartbeat_due_ms = worker->options.role == WORKER_SERVES ? 0 : NEVER_MS,
        .started_epoch_ms = clock_now_ms(),
        .recovered_ms = -LONGEST_SLEEP_MS,
    };
    for (;;) {
        state.wake_at_ms = clock_steady_ms() + LONGEST_SLEEP_MS;
        struct error err;
        bool stepped = step(&state, &err);
        if (!stepped) {
            worker_survives(worker, &err);
            wake_by(&state, clock_steady_ms() + AFTER_FAILURE_MS);
        }
        tend(&state, &state.heartbeat, state.heartbeat_due_ms);
        if (has_ended(&state))
            break;
        sleep_until_needed(&state);
        state.store_changed |= !stepped; /* the step that failed may have missed a cancel */
    }
    wind_down(&state);
    eventfd_write(worker->ended_fd, 1);
    return NULL;
}
