#include "batch/cli/adhoc.h"
#include "batch/cli/summary.h"
#include "jobs/base/signals.h"

static bool run(struct invocation *call, struct error *err)
{
    call->exit_code = EXEC_EXIT_BROKEN;
    OWNED(adhoc) struct adhoc job = {0};
    if (!adhoc_read(call, call->arguments.items, &job, err))
        return false;
    struct request request = {.folder = job.folder,
                              .default_name = "exec",
                              .attachments = job.attachments,
                              .attachment_count = job.attachment_count};
    OWNED(submission) struct submission *submission = request_prepare(&call->envelope, job.manifest, request, err);
    if (!submission || !client_open(&call->client, err))
        return false;

    OWNED_FD int signal_fd = signals_open(err);
    OWNED(receipt) struct receipt one = {0};
    return signal_fd >= 0 && client_submit(&call->caller, submission, 0, &one, err) &&
           summary_follow_like_exec(call, &one, EXEC_JOB, signal_fd, err);
}

const struct command command_exec = {
    .name = "exec",
    .group = GROUP_RUN,
    .arguments = "-- COMMAND...",
    .summary = "run one command in a sandbox, with no manifest",
    .description =
        "The exit code is the command's own; 124 after a time-out; 125 if sandbatch could not run it; 126 or 127 if it "
        "cannot be executed or found; and 128 plus the signal's number after a signal, so 137 at the memory limit.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .takes_command = true,
    .usage_exit_code = EXEC_EXIT_BROKEN,
    .flag_sets = FLAGS_RECORDS | FLAGS_ENVELOPE | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            ADHOC_STDIN_FLAG,
            ADHOC_COMMAND_FLAGS,
            ADHOC_SANDBOX_FLAGS,
            {"preload", 0, "MODULE", "a Python module for warm sandboxes to import; may be repeated"},
            {0},
        },
    .run = run,
};
