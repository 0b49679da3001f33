#include "batch/cli/follow.h"

static bool show_logs(struct invocation *call, int64_t id, int64_t attempt, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    if (!client_job_state(&call->caller, id, &job, err) || !job_check_attempt(&job, attempt, err))
        return false;
    struct follower follower = {
        .caller = &call->caller, .streams = true, .shown.attempt = attempt ? attempt : job.attempt};
    if (flag_given(call, "follow"))
        return follow_jobs(&follower, NULL, &(struct waiting){.ids = &(struct ids){&id, 1}}, err);
    if (!job.attempt)
        notice("job %lld is %s, and has not run", (long long)id, status_name(job.status));
    job.attempt = follower.shown.attempt;
    return follow_output(&follower, &job, err);
}

static bool run(struct invocation *call, struct error *err)
{
    int64_t attempt = 0;
    OWNED(ids) struct ids ids = {0};
    if (!flag_integer(call, "attempt", 1, INT32_MAX, &attempt, err) || !invocation_ids(call, &ids, err))
        return false;
    for (size_t i = 0; i < ids.count; i++)
        if (!show_logs(call, ids.items[i], attempt, err))
            return false;
    return true;
}

const struct command command_logs = {
    .name = "logs",
    .group = GROUP_JOBS,
    .arguments = "ID...",
    .summary = "print a job's exact output",
    .description = "The job's stdout goes to stdout and its stderr to stderr, byte for byte, so they may hold terminal "
                   "escapes. `show` prints the output with those spelled out.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            {"follow", 'f', NULL, "keep printing until the job has ended"},
            {"attempt", 0, "N", "print this attempt, and with -f the later attempts too (default: the latest)"},
            {0},
        },
    .only_reads = true,
    .run = run,
};
