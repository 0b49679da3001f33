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
    .summary = "run the jobs of manifests, and wait for them",
    .description =
        "A manifest is a YAML or JSON file, such as `command: echo hello`. `sandbatch schema manifest` describes its "
        "keys. A FILE of - is stdin.\n\n`run` needs no worker, but uses one if it is running. A single job's output "
        "goes to stdout and stderr, and several jobs give a table. The exit code is 0 if every job succeeded, and 1 if "
        "any did not. Ctrl-C cancels the jobs, except any that an earlier command submitted with the same `key`.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS | FLAGS_ENVELOPE | FLAGS_DELIVER | FLAGS_RUN | FLAGS_SERVER,
    .flags = (const struct flag[]){RUN_WAIT_FLAGS, {0}},
    .run = run,
};
