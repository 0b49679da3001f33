#include "batch/cli/changes.h"
#include "batch/cli/follow.h"
#include "batch/cli/summary.h"
#include "batch/client/runs.h"
#include "jobs/base/clock.h"

static bool choose(struct invocation *call, struct ids *ids, struct error *err)
{
    int64_t run_id;
    if (flag_given(call, "run") == (call->arguments.count > 0))
        return error_invalid(err, "say which jobs to wait for: either their ids, or --run");
    if (call->arguments.count)
        return invocation_ids(call, ids, err);
    return run_id_parse(flag_text(call, "run"), &run_id, err) && client_open(&call->client, err) &&
           client_run_jobs(&call->caller, run_id, ids, err);
}

static bool run(struct invocation *call, struct error *err)
{
    struct follower follower = {.caller = &call->caller, .quiet = flag_given(call, "quiet")};
    OWNED(ids) struct ids ids = {0};
    int64_t timeout_ms = -1;
    if (!flag_duration(call, "timeout", &timeout_ms, err) || !choose(call, &ids, err))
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
    .arguments = "[ID...]",
    .summary = "wait until jobs have ended",
    .description = "`wait` runs no jobs, so a worker must be running. It does copy the artifacts of jobs that were "
                   "submitted with --deliver. The exit code is 0 only "
                   "if all the jobs succeeded.",
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            {"run", 0, "ID", "wait for the jobs of this run; `last` is the newest run"},
            {"timeout", 't', "DURATION", "give up after this long, with exit code 1"},
            {"quiet", 'q', NULL, "print only the jobs that did not succeed"},
            {0},
        },
    .run = run,
};
