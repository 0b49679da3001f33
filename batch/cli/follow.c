#include "batch/cli/follow.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "jobs/base/clock.h"

#define OUTPUT_EVERY_MS 40
#define PROGRESS_EVERY_MS 200
#define PROGRESS_LINE_EVERY_MS (30 * SECOND_MS) /* where stderr is no terminal */

void follow_end_line(struct follower *follower)
{
    if (follower->mid_line)
        fputc('\n', stderr);
    follower->mid_line = false;
}

static bool show_output(void *context, const struct job_state *job, const struct buffer both[2], int64_t retry,
                        struct error *err)
{
    struct follower *follower = context;
    if (retry) {
        follow_end_line(follower);
        notice("job %lld starts attempt %lld", (long long)job->id, (long long)retry);
    }
    if (both[1].size)
        follower->mid_line = both[1].data[both[1].size - 1] != '\n';
    /* A reader that has left, as in `run job.yaml | head`, does not end the job. */
    for (size_t i = 0; i < 2; i++)
        if (!write_all(i ? STDERR_FILENO : STDOUT_FILENO, both[i].data, both[i].size) && errno != EPIPE)
            return error_errno(err, "cannot write the job's output");
    return true;
}

bool follow_output(struct follower *follower, const struct job_state *job, struct error *err)
{
    return client_follow_output(follower->caller, job, &follower->shown, show_output, follower, err);
}

static void explain_retry(struct follower *follower, const struct job_state *job)
{
    if (job->attempt == follower->retried_attempt || !same_text(job->reason_code, reason_name(REASON_WAITING_TO_RETRY)))
        return;
    follower->retried_attempt = job->attempt;
    follow_end_line(follower);
    notice("job %lld: %s", (long long)job->id, job->reason);
}

static void explain_wait(struct follower *follower, const struct waiting *waiting, const struct job_state *job)
{
    bool unattended = !waiting->execute && clock_steady_ms() > follower->began_ms + 2 * SECOND_MS &&
                      same_text(job->reason_code, reason_name(REASON_WAITING_FOR_WORKER)) &&
                      !client_has_worker(follower->caller);
    follower->wait_explained = unattended || job->status == STATUS_HELD;
    if (unattended && follower->caller->client->remote)
        notice("job %lld is queued and the server has no worker; its operator can start one", (long long)job->id);
    else if (unattended)
        notice("job %lld is queued and no worker is running; start one with `sandbatch work`", (long long)job->id);
    else if (job->status == STATUS_HELD)
        notice("job %lld awaits approval: see `sandbatch show %lld`, then approve or reject it", (long long)job->id,
               (long long)job->id);
}

static bool explain_setup(struct follower *follower, const struct waiting *waiting, const struct job_state *job,
                          struct error *err)
{
    OWNED(job_state) struct job_state build = {0};
    follower->setup_explained = true;
    if (!client_setup_state(follower->caller, job->id, &build, err))
        return false;
    if (build.status == STATUS_HELD)
        explain_wait(follower, waiting, &build);
    else if (build.id && !status_is_final(build.status))
        notice("job %lld waits for its set-up; `sandbatch logs -f %lld` follows that", (long long)job->id,
               (long long)build.id);
    return true;
}

/* Among the jobs that the wait has not yet passed. */
static bool find_with(const struct follower *follower, const struct waiting *waiting, unsigned statuses,
                      struct ids *out, struct error *err)
{
    const struct ids rest = {waiting->ids->items + waiting->ended, waiting->ids->count - waiting->ended};
    return client_find(follower->caller, (struct job_filter){.statuses = statuses, .ids = &rest}, 0, out, err);
}

static int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 200;
}

static bool count_progress(const struct follower *follower, const struct waiting *waiting, struct job_progress *out,
                           struct error *err)
{
    OWNED(ids) struct ids unfinished = {0}, running = {0}, failed = {0};
    if (!find_with(follower, waiting, UNFINISHED_STATUSES, &unfinished, err) ||
        !find_with(follower, waiting, 1U << STATUS_RUNNING, &running, err) ||
        !find_with(follower, waiting, ~(UNFINISHED_STATUSES | 1U << STATUS_SUCCEEDED), &failed, err))
        return false;
    out->total = waiting->ids->count;
    out->done = out->total - unfinished.count;
    out->running = running.count;
    out->unsuccessful = waiting->ended - waiting->by_status[STATUS_SUCCEEDED] + failed.count;
    out->elapsed_ms = clock_steady_ms() - follower->began_ms;
    return true;
}

static bool show_progress(struct follower *follower, struct waiting *waiting, struct error *err)
{
    const int64_t start_ms = clock_steady_ms();
    const bool is_first = !follower->progress_at_ms;
    if (start_ms >= follower->progress_at_ms) {
        if (!count_progress(follower, waiting, &follower->progress, err))
            return false;
        if (is_first)
            follower->progress.done_before = follower->progress.done;
        const bool terminal = isatty(STDERR_FILENO);
        OWNED_MEMORY char *text = progress_text(&follower->progress, terminal);
        if (terminal)
            fprintf(stderr, "\r\033[K%.*s\r", terminal_columns() - 1, text);
        else if (!is_first)
            notice("%s", text);
        follower->progress_at_ms = start_ms + max64(terminal ? PROGRESS_EVERY_MS : PROGRESS_LINE_EVERY_MS,
                                                    20 * (clock_steady_ms() - start_ms));
    }
    waiting->look_at_ms = min64(waiting->look_at_ms, follower->progress_at_ms);
    return true;
}

static bool watch(struct waiting *waiting, const struct job_state *job, struct error *err)
{
    struct follower *follower = waiting->context;
    if (follower->streams) {
        if (!follow_output(follower, job, err))
            return false;
        explain_retry(follower, job);
        if (job->status == STATUS_RUNNING)
            waiting->look_at_ms = clock_steady_ms() + OUTPUT_EVERY_MS;
    }
    if (follower->quiet || status_is_final(job->status))
        return true;
    if (!follower->setup_explained && same_text(job->reason_code, reason_name(REASON_WAITING_FOR_NEEDS)) &&
        !explain_setup(follower, waiting, job, err))
        return false;
    if (!follower->wait_explained)
        explain_wait(follower, waiting, job);
    return waiting->ids->count == 1 || show_progress(follower, waiting, err);
}

bool follow_jobs(struct follower *follower, const struct receipt *receipt, struct waiting *waiting, struct error *err)
{
    follower->began_ms = clock_steady_ms();
    waiting->watch = watch;
    waiting->context = follower;
    bool waited = receipt ? client_wait_or_cancel(follower->caller, receipt, waiting, err)
                          : client_wait(follower->caller, waiting, err);
    if (follower->progress_at_ms && isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    return waited;
}

int waiting_exit_code(const struct waiting *waiting, size_t count)
{
    if (waiting->by_status[STATUS_ERROR])
        return EXIT_BROKEN;
    return waiting->by_status[STATUS_SUCCEEDED] == count ? EXIT_ALL_SUCCEEDED : EXIT_JOB_FAILED;
}
