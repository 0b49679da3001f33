#include "batch/cli/summary.h"
#include "jobs/base/signals.h"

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
    invocation_notice(call, &jobs.findings);
    submission_free(TAKE(submission));
    return summary_follow_like_run(call, &jobs, &jobs.findings, signal_fd, err);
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
    .flag_sets = FLAGS_RECORDS | FLAGS_ENVELOPE | FLAGS_DELIVER | FLAGS_RUN | FLAGS_SERVER,
    .flags = (const struct flag[]){RUN_WAIT_FLAGS, {0}},
    .run = run,
};
