#include <inttypes.h>

#include "batch/command/job_filter.h"

static bool choose(struct invocation *call, struct ids *ids, struct error *err)
{
    struct job_filter filter = {0};
    OWNED(strings) struct strings labels = {0};
    OWNED(ids) struct ids named = {0};
    if (!job_filter_read(call, &filter, &labels, err) || !invocation_ids(call, &named, err))
        return false;
    if (!named.count && !job_filter_given(call) && !flag_given(call, "all"))
        return error_invalid(err, "say which jobs to cancel: their ids, a filter such as --name, or --all");
    for (size_t i = 0; i < named.count; i++) {
        OWNED(job_state) struct job_state job = {0};
        if (!client_job_state(&call->caller, named.items[i], &job, err))
            return false;
        if (status_is_final(job.status))
            notice("job %" PRId64 " has already ended, with the status %s", job.id, status_name(job.status));
    }
    filter.ids = named.count ? &named : NULL;
    filter.statuses = filter.statuses ? filter.statuses & UNFINISHED_STATUSES : UNFINISHED_STATUSES;
    if (filter.statuses && !client_find(&call->caller, filter, 0, ids, err))
        return false;
    if (!named.count)
        notice("cancelling %zu job%s", ids->count, ids->count == 1 ? "" : "s");
    return true;
}

static bool run(struct invocation *call, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    return choose(call, &ids, err) && client_cancel(&call->caller, &ids, flag_text(call, "reason"), err);
}

const struct command command_cancel = {
    .name = "cancel",
    .group = GROUP_JOBS,
    .arguments = "[ID...]",
    .summary = "cancel jobs that are waiting or running",
    .description = "A waiting job ends at once. A running job is stopped by its worker, and keeps its output so far. "
                   "Use `sandbatch wait` to wait until it has stopped. Jobs that need a cancelled job are skipped.",
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_SERVER,
    .flags = (const struct flag[]){WHY_FLAG, {"all", 0, NULL, "cancel every unfinished job"}, JOB_FILTER_FLAGS, {0}},
    .run = run,
};
