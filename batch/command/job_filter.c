#include "batch/command/job_filter.h"

#include <string.h>

static bool add_status(const char *name, unsigned *statuses, struct error *err)
{
    enum status status;
    if (status_parse(name, &status) && status != STATUS_INTERRUPTED) {
        *statuses |= 1U << status;
        return true;
    }
    OWNED(buffer) struct buffer known = {0};
    for (status = 0; status < STATUS_INTERRUPTED; status++)
        buffer_printf(&known, "%s%s", status ? ", " : "", status_name(status));
    return error_invalid(err, "\"%s\" is not a job's status, which is one of %s", name, known.data);
}

bool job_filter_given(const struct invocation *call)
{
    static const struct flag flags[] = {JOB_FILTER_FLAGS};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (flag_given(call, flags[i].name))
            return true;
    }
    return false;
}

bool job_filter_read(const struct invocation *call, struct job_filter *filter, struct strings *labels,
                     struct error *err)
{
    OWNED(strings) struct strings lists = {0};
    flag_list(call, "status", &lists);
    for (size_t i = 0; i < lists.count; i++) {
        for (char *rest = lists.items[i]; rest;) {
            if (!add_status(strsep(&rest, ","), &filter->statuses, err))
                return flag_blame(call, "status", err);
        }
    }
    flag_list(call, "label", labels);
    filter->labels = labels;
    filter->name = flag_text(call, "name");
    filter->scope = flag_text(call, "scope");
    filter->schedule = flag_text(call, "schedule");
    filter->latest = flag_given(call, "latest");
    if (flag_given(call, "run") && !run_id_parse(flag_text(call, "run"), &filter->run, err))
        return flag_blame(call, "run", err);
    if (!flag_time(call, "since", &filter->since_ms, err) || !flag_time(call, "until", &filter->until_ms, err))
        return false;
    if (flag_given(call, "until"))
        filter->until_ms = max64(filter->until_ms, 1); /* 0 would mean no bound */
    return true;
}
