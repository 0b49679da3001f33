#include "batch/cli/changes.h"
#include "batch/cli/follow.h"
#include "batch/cli/summary.h"
#include "jobs/base/clock.h"

static bool run(struct invocation *call, struct error *err)
{
    struct follower follower = {.caller = &call->caller, .quiet = flag_given(call, "quiet")};
    OWNED(ids) struct ids ids = {0};
    int64_t timeout_ms = -1;
    if (!flag_duration(call, "timeout", &timeout_ms, err) || !invocation_ids(call, &ids, err))
        return false;
    struct waiting waiting = {.ids = &ids, .deadline_ms = timeout_ms < 0 ? 0 : clock_steady_ms() + timeout_ms};
    if (!follow_jobs(&follower, NULL, &waiting, err) || !summary_print(call, &ids, follower.quiet, err) ||
        !client_deliver(&call->caller, &ids, err))
        return false;
    if (!follower.quiet && !changes_notice(&call->caller, &ids, NULL, err))
        return false;
    if (waiting.ended < ids.count)
        notice("gave up waiting; the jobs go on");
    call->exit_code = waiting_exit_code(&waiting, ids.count);
    return true;
}

const struct command command_wait = {
    .name = "wait",
    .group = GROUP_JOBS,
    .arguments = "ID...",
    .summary = "wait until jobs have ended",
    .description = "It runs no job itself, so a worker must. It does finish their deliveries. The exit code is 0 only "
                   "if all the jobs succeeded.",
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
