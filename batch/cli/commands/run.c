#include "batch/cli/summary.h"
#include "batch/client/follow.h"
#include "batch/client/signals.h"
#include "store/queue/submit.h"

static bool report_lone(struct invocation *call, int64_t id, struct tail *tail, bool quiet, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    if (!store_job_state(call->store, id, &job, err))
        return false;
    if (quiet && job.status == STATUS_SUCCEEDED)
        return true;
    tail->attempt = job.attempt;
    if (quiet && !tail_advance(tail, call->store, call->config->home, &job, err))
        return false;
    tail_end_line(tail);
    summary_notice(&job);
    return true;
}

static bool run(struct invocation *call, struct error *err)
{
    struct follow_options options = {.execute = true, .cancels = true, .quiet = flag_given(call, "quiet")};
    if (!flag_integer(call, "jobs", 1, 10000, &options.slots, err))
        return false;
    OWNED(submission) struct submission *submission = invocation_submission(call, err);
    if (!submission || !invocation_store(call, err))
        return false;

    /* From before the jobs exist, so that no moment's Ctrl-C leaves them queued. */
    OWNED_FD int signal_fd = options.signal_fd = signals_open(err);
    OWNED(ids) struct ids ids = {0};
    if (signal_fd < 0 ||
        !store_submit(call->store, submission, &(struct submit_options){.scope = call->envelope.scope}, &ids, err))
        return false;
    submission_free(TAKE(submission));

    bool lone = ids.count == 1 && call->format == FORMAT_TEXT;
    struct tail tail = {0};
    struct tally tally;
    options.tail = lone && !options.quiet ? &tail : NULL;
    if (!follow_jobs(call, &ids, &options, &tally, err) ||
        !(lone ? report_lone(call, ids.items[0], &tail, options.quiet, err)
               : summary_print(call, &ids, options.quiet, err)))
        return false;
    call->exit_code = tally_exit_code(&tally, ids.count);
    return true;
}

const struct command command_run = {
    .name = "run",
    .group = GROUP_RUN,
    .arguments = "FILE...",
    .summary = "submit manifests, execute their jobs and wait",
    .description = "It needs no worker, and hands its jobs to one that is running. A lone job's output streams to "
                   "stdout and stderr; several jobs give a table. Ctrl-C cancels them.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS | FLAGS_ENVELOPE,
    .flags =
        (const struct flag[]){
            {"jobs", 'j', "N", "jobs at once when no worker is running (default: the number of CPUs)"},
            {"quiet", 'q', NULL, "print nothing unless a job does not succeed"},
            {0},
        },
    .run = run,
};
