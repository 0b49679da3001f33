#include "batch/command/run_filter.h"

bool run_filter_read(const struct invocation *call, struct run_filter *filter, struct strings *labels,
                     struct error *err)
{
    static const char *const statuses[] = {"queued", "held",      "running", "succeeded",
                                           "failed", "cancelled", "skipped", NULL};
    filter->status = flag_text(call, "status");
    if (filter->status && !text_among(filter->status, statuses)) {
        error_invalid(err,
                      "\"%.100s\" is not a run's status, which is one of queued, held, running, succeeded, failed, "
                      "cancelled, skipped",
                      filter->status);
        return flag_blame(call, "status", err);
    }
    flag_list(call, "label", labels);
    filter->labels = labels;
    filter->scope = flag_text(call, "scope");
    filter->schedule = flag_text(call, "schedule");
    return flag_time(call, "since", &filter->since_ms, err);
}
