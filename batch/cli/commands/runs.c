#include "batch/client/runs.h"
#include "batch/command/run_filter.h"

enum { DEFAULT_LIMIT = 50 };

static bool run(struct invocation *call, struct error *err)
{
    struct run_filter filter = {0};
    OWNED(strings) struct strings labels = {0};
    int64_t limit = flag_given(call, "all") ? 0 : DEFAULT_LIMIT;
    if (call->arguments.count && !run_id_parse(call->arguments.items[0], &filter.id, err))
        return false;
    if (!run_filter_read(call, &filter, &labels, err) || !flag_integer(call, "limit", 1, INT32_MAX, &limit, err) ||
        !client_open(&call->client, err))
        return false;
    OWNED(records) struct records *records = records_new(call->format);
    if (call->format == FORMAT_TEXT)
        records_columns(records, (const char *const[]){"id", "name", "status", "jobs", "succeeded", "cost_usd",
                                                       "submitted_at", "schedule", "manifest", NULL});
    return client_runs(&call->caller, filter, limit, records_add_row, records, err) && records_finish(records, err);
}

const struct command command_runs = {
    .name = "runs",
    .group = GROUP_RESULTS,
    .arguments = "[RUN]",
    .summary = "list runs, newest first",
    .description = "Each submission and each firing of a schedule is a run. RUN is an id, or `last`. With --json or "
                   "--csv, each record has every column of the runs view.",
    .most_arguments = 1,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            RUN_FILTER_FLAGS,
            {"limit", 'n', "N", "list this many runs (default: 50)"},
            {"all", 'a', NULL, "list every run that matches"},
            {0},
        },
    .only_reads = true,
    .run = run,
};
