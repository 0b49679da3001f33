#include "batch/cli/changes.h"
#include "batch/cli/follow.h"
#include "batch/cli/summary.h"
#include "jobs/base/signals.h"

static bool report_lone(struct invocation *call, int64_t id, struct follower *follower, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    if (!client_job_state(&call->caller, id, &job, err))
        return false;
    if (follower->quiet && job.status == STATUS_SUCCEEDED)
        return true;
    follower->shown.attempt = job.attempt;
    if (follower->quiet && !follow_output(follower, &job, err))
        return false;
    follow_end_line(follower);
    summary_notice(&job);
    return true;
}

static bool run(struct invocation *call, struct error *err)
{
    if (!flag_integer(call, "jobs", 1, 10000, &call->client.options.slots, err))
        return false;
    OWNED(submission) struct submission *submission = invocation_submission(call, err);
    if (!submission || !client_open(&call->client, err) || !invocation_delivery(call, err))
        return false;

    /* From before the jobs exist, so that no moment's Ctrl-C leaves them queued. */
    OWNED_FD int signal_fd = signals_open(err);
    OWNED(receipt) struct receipt jobs = {0};
    if (signal_fd < 0 || !client_submit(&call->caller, submission, 0, &jobs, err))
        return false;
    OWNED(findings) struct findings told = {0};
    submission_findings(submission, &told);
    submission_free(TAKE(submission));

    bool lone = jobs.ids.count == 1 && call->format == FORMAT_TEXT, quiet = flag_given(call, "quiet");
    struct follower follower = {.caller = &call->caller, .streams = lone && !quiet, .quiet = quiet};
    struct waiting waiting = {.execute = true, .stop_fd = signal_fd};
    if (!follow_jobs(&follower, &jobs, &waiting, err))
        return false;
    if (follower.streams)
        follow_end_line(&follower);
    if ((!quiet && !changes_notice(&call->caller, &jobs.ids, &told, err)) ||
        !(lone ? report_lone(call, jobs.ids.items[0], &follower, err) : summary_print(call, &jobs.ids, quiet, err)))
        return false;
    if (call->caller.deliver && !client_deliver(&call->caller, &jobs.ids, err))
        return false;
    call->exit_code = waiting_exit_code(&waiting, jobs.ids.count);
    return true;
}

const struct command command_run = {
    .name = "run",
    .group = GROUP_RUN,
    .arguments = "FILE...",
    .summary = "submit manifests, execute their jobs and wait",
    .description = "It needs no worker, and hands its jobs to one that is running. A lone job's output streams to "
                   "stdout and stderr; several jobs give a table. Ctrl-C cancels them, except those that a `key` stood "
                   "for already.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS | FLAGS_ENVELOPE | FLAGS_DELIVER,
    .flags =
        (const struct flag[]){
            {"jobs", 'j', "N", "jobs at once when no worker is running (default: the number of CPUs)"},
            {"quiet", 'q', NULL, "print nothing unless a job does not succeed"},
            {0},
        },
    .run = run,
};
