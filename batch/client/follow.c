#include "batch/client/follow.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "batch/client/signals.h"
#include "batch/worker/presence.h"
#include "batch/worker/recovery.h"
#include "batch/worker/worker.h"
#include "jobs/base/clock.h"
#include "jobs/base/process.h"
#include "store/connection/bell.h"
#include "store/queue/queue.h"

/* Results ring a bell. Only live output and a worker's death have to be looked for. */
#define TAIL_EVERY_MS 40
#define CHECK_EVERY_MS SECOND_MS
#define PROGRESS_EVERY_MS 200

struct follower {
    const struct config *config;
    struct store *store;
    const struct ids *ids;
    const struct follow_options *options;
    struct bell *bell;
    struct worker *worker; /* our own, if no other serves */
    struct tally tally;
    size_t first_open; /* all before it are final */
    bool running;      /* that one */
    int64_t told_about_id;
    int64_t retried_attempt; /* the last one whose retry was explained */
    int64_t began_ms;
    int64_t check_at_ms;
    int64_t progress_at_ms; /* NEVER_MS when there is no terminal to show it on */
    bool progress_shown;
};

static void follower_cleanup(struct follower *follower)
{
    worker_cleanup(&follower->worker);
    bell_cleanup(&follower->bell);
    if (follower->progress_shown)
        fputs("\r\033[K", stderr);
}

static void explain_retry(struct follower *follower, const struct job_state *job)
{
    struct tail *tail = follower->options->tail;
    if (!tail || job->attempt == follower->retried_attempt ||
        !same_text(job->reason_code, reason_name(REASON_WAITING_TO_RETRY)))
        return;
    follower->retried_attempt = job->attempt;
    tail_end_line(tail);
    notice("job %lld: %s", (long long)job->id, job->reason);
}

static void explain_wait(struct follower *follower, const struct job_state *job)
{
    bool unattended =
        job->status == STATUS_QUEUED && !follower->worker && clock_steady_ms() > follower->began_ms + 2 * SECOND_MS &&
        same_text(job->reason_code, reason_name(REASON_WAITING_FOR_WORKER)) && !presence_found(follower->config->home);
    if (follower->options->quiet || follower->told_about_id || (job->status != STATUS_HELD && !unattended))
        return;
    follower->told_about_id = job->id;
    if (unattended)
        notice("job %lld is queued and no worker is running; start one with `sandbatch work`", (long long)job->id);
    else
        notice("job %lld awaits approval: see `sandbatch show %lld`, then approve or reject it", (long long)job->id,
               (long long)job->id);
}

/* Moves past the jobs that have ended. Looking no further keeps each wake-up cheap however many jobs there are. */
static bool advance(struct follower *follower, struct error *err)
{
    for (; follower->first_open < follower->ids->count; follower->first_open++) {
        OWNED(job_state) struct job_state job = {0};
        struct tail *tail = follower->first_open == 0 ? follower->options->tail : NULL;
        if (!store_job_state(follower->store, follower->ids->items[follower->first_open], &job, err) ||
            (tail && !tail_advance(tail, follower->store, follower->config->home, &job, err)))
            return false;
        follower->running = job.status == STATUS_RUNNING;
        if (!status_is_final(job.status)) {
            explain_retry(follower, &job);
            explain_wait(follower, &job);
            break;
        }
        follower->tally.by_status[job.status]++;
    }
    follower->tally.unfinished = follower->ids->count - follower->first_open;
    return true;
}

static bool show_progress(struct follower *follower, struct error *err)
{
    const int64_t start_ms = clock_steady_ms();
    if (start_ms < follower->progress_at_ms)
        return true;
    struct tally now = follower->tally;
    size_t done = follower->first_open;
    for (size_t i = follower->first_open; i < follower->ids->count; i++) {
        OWNED(job_state) struct job_state job = {0};
        if (!store_job_state(follower->store, follower->ids->items[i], &job, err))
            return false;
        now.by_status[job.status]++;
        done += status_is_final(job.status);
    }
    fprintf(stderr, "\r\033[K%zu/%zu done, %zu running, %zu did not succeed, %llds\r", done, follower->ids->count,
            now.by_status[STATUS_RUNNING], done - now.by_status[STATUS_SUCCEEDED],
            (long long)((start_ms - follower->began_ms) / SECOND_MS));
    follower->progress_shown = true;
    follower->progress_at_ms = start_ms + max64(PROGRESS_EVERY_MS, 20 * (clock_steady_ms() - start_ms));
    return true;
}

/* Makes sure that somebody runs the jobs, or at least that a dead worker does not keep them. */
static bool provide(struct follower *follower, struct error *err)
{
    if (follower->worker)
        return true;
    if (follower->options->execute && !presence_found(follower->config->home)) {
        struct worker_options options = {.role = WORKER_FOCUSED, .slots = follower->options->slots};
        return store_focus(follower->store, follower->ids, err) &&
               (follower->worker = worker_new(follower->config, follower->store, &options, err)) &&
               worker_start(follower->worker, err);
    }
    if (clock_steady_ms() < follower->check_at_ms)
        return true;
    bool others;
    struct error unused; /* the next worker reports it */
    bool recovered = recover(follower->config, follower->store, NULL, &others, &unused);
    follower->check_at_ms = clock_steady_ms() + CHECK_EVERY_MS * (recovered ? 1 : 15);
    return true;
}

static bool take_signal(struct follower *follower, struct error *err)
{
    int signal = signals_take(follower->options->signal_fd);
    if (!signal)
        return true;
    if (follower->tally.signal)
        return error_set(err,
                         "stopped before the jobs had ended; they are cancelled, and their worker will record that");
    follower->tally.signal = signal;
    OWNED_MEMORY char *why = xasprintf("the command that submitted it got %s", signal_name(signal));
    return store_cancel(follower->store, follower->ids, why, err);
}

static bool doze(struct follower *follower, int64_t deadline_ms, struct error *err)
{
    const struct follow_options *options = follower->options;
    struct pollfd watched[] = {
        {bell_fd(follower->bell), POLLIN, 0},
        {options->cancels ? options->signal_fd : -1, POLLIN, 0},
        {follower->worker ? worker_ended_fd(follower->worker) : -1, POLLIN, 0},
    };
    int64_t look_ms = clock_steady_ms() + (options->tail && follower->running ? TAIL_EVERY_MS : CHECK_EVERY_MS);
    poll(watched, COUNT_OF(watched), clock_poll_timeout(min64(min64(look_ms, deadline_ms), follower->progress_at_ms)));
    bell_clear(follower->bell);
    if (watched[2].revents)
        return worker_wait(follower->worker, err) && error_set(err, "the worker ended before its jobs");
    return !watched[1].revents || take_signal(follower, err);
}

bool follow_jobs(struct invocation *call, const struct ids *ids, const struct follow_options *options,
                 struct tally *out, struct error *err)
{
    const int64_t now_ms = clock_steady_ms(),
                  deadline_ms = options->timeout_ms ? now_ms + options->timeout_ms : NEVER_MS;
    OWNED(follower)
    struct follower follower = {
        .config = call->config,
        .ids = ids,
        .options = options,
        .began_ms = now_ms,
        .check_at_ms = now_ms + CHECK_EVERY_MS,
        .progress_at_ms = ids->count > 1 && !options->quiet && isatty(STDERR_FILENO) ? now_ms : NEVER_MS,
    };
    if (!(follower.store = invocation_store(call, err)) ||
        !(follower.bell = bell_listen(call->config->home, BELL_RESULT, err)))
        return false;
    for (;;) {
        if (!advance(&follower, err))
            return false;
        if (!follower.tally.unfinished || clock_steady_ms() >= deadline_ms)
            break;
        if (!provide(&follower, err) || !show_progress(&follower, err) || !doze(&follower, deadline_ms, err))
            return false;
    }
    *out = follower.tally;
    if (follower.worker)
        worker_ask(follower.worker, WORKER_FINISH);
    return !follower.worker || worker_wait(follower.worker, err);
}

int tally_exit_code(const struct tally *tally, size_t count)
{
    if (tally->by_status[STATUS_ERROR])
        return EXIT_BROKEN;
    return tally->by_status[STATUS_SUCCEEDED] == count ? EXIT_ALL_SUCCEEDED : EXIT_JOB_FAILED;
}
