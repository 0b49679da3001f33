#include "batch/command/job_filter.h"
#include "batch/output/records.h"

static bool run(struct invocation *call, struct error *err)
{
    struct job_filter filter = {0};
    OWNED(strings) struct strings labels = {0};
    OWNED(records) struct records *records = records_new(call->format);
    records_columns(records,
                    (const char *const[]){"name", "jobs", "succeeded", "failed", "dropped", "unfinished",
                                          "failure_rate", "p50_ms", "p95_ms", "calls", "input_tokens", "output_tokens",
                                          "cached_input_tokens", "cache_write_tokens", "cost_usd", NULL});
    return job_filter_read(call, &filter, &labels, err) && client_open(&call->client, err) &&
           client_stats(&call->caller, filter, records_add_row, records, err) && records_finish(records, err);
}

const struct command command_stats = {
    .name = "stats",
    .group = GROUP_RESULTS,
    .summary = "sum up outcomes, run times and costs by job name",
    .description = "`failed` counts failed, timeout, oom and error, and `dropped` counts cancelled, rejected and "
                   "skipped. failure_rate is failed / (failed + succeeded). The percentiles are of run_ms. Calls, "
                   "tokens and cost count the calls to services in all attempts, except replays.",
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags = (const struct flag[]){JOB_FILTER_FLAGS, {0}},
    .only_reads = true,
    .run = run,
};
