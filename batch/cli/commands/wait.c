#include "batch/cli/summary.h"
#include "batch/client/follow.h"

static bool run(struct invocation *call, struct error *err)
{
    struct follow_options options = {.quiet = flag_given(call, "quiet")};
    OWNED(ids) struct ids ids = {0};
    struct tally tally;
    if (!flag_duration(call, "timeout", &options.timeout_ms, err) || !invocation_ids(call, &ids, err))
        return false;
    if (flag_given(call, "timeout"))
        options.timeout_ms = max64(options.timeout_ms, 1);
    if (!follow_jobs(call, &ids, &options, &tally, err) || !summary_print(call, &ids, options.quiet, err))
        return false;
    if (tally.unfinished)
        notice("gave up waiting; the jobs go on");
    call->exit_code = tally_exit_code(&tally, ids.count);
    return true;
}

const struct command command_wait = {
    .name = "wait",
    .group = GROUP_JOBS,
    .arguments = "ID...",
    .summary = "wait until jobs have ended",
    .description = "It runs nothing itself, so a worker must. The exit code is 0 only if all the jobs succeeded.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS,
    .flags =
        (const struct flag[]){
            {"timeout", 't', "DURATION", "give up after this long, with exit code 1"},
            {"quiet", 'q', NULL, "print only the jobs that did not succeed"},
            {0},
        },
    .run = run,
};
