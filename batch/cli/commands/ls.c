#include <inttypes.h>

#include "batch/command/job_filter.h"
#include "batch/output/records.h"

enum { DEFAULT_LIMIT = 50 };

static bool print_jobs(struct invocation *call, const struct ids *ids, struct error *err)
{
    OWNED(records) struct records *records = records_new(call->format);
    enum job_rows columns = call->format == FORMAT_TEXT ? ROW_SUMMARY : ROW_RESULT;
    OWNED(strings) struct strings names = {0};
    if (!client_columns(&call->caller, columns, &names, err))
        return false;
    records_columns(records, (const char *const *)names.items);
    return client_rows(&call->caller, ids, columns, records_add_row, records, err) && records_finish(records, err);
}

static bool run(struct invocation *call, struct error *err)
{
    struct job_filter filter = {0};
    OWNED(strings) struct strings labels = {0};
    OWNED(ids) struct ids ids = {0};
    int64_t limit = flag_given(call, "all") ? 0 : DEFAULT_LIMIT;
    if (!job_filter_read(call, &filter, &labels, err) || !flag_integer(call, "limit", 1, INT32_MAX, &limit, err) ||
        !client_open(&call->client, err) || !client_find(&call->caller, filter, limit ? limit + 1 : 0, &ids, err))
        return false;

    bool more = limit && ids.count > (size_t)limit;
    ids.count -= more;
    if (!print_jobs(call, &ids, err))
        return false;
    if (more && !flag_given(call, "limit"))
        notice("these are the newest %" PRId64 " jobs; --limit N or --all lists more", limit);
    if (!ids.count && call->format == FORMAT_TEXT)
        notice("no jobs found");
    return true;
}

const struct command command_ls = {
    .name = "ls",
    .group = GROUP_RESULTS,
    .summary = "list jobs, newest first",
    .description = "With --json or --csv, each record has every column of the results view but the raw output.",
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            JOB_FILTER_FLAGS,
            {"limit", 'n', "N", "list this many jobs (default: 50)"},
            {"all", 'a', NULL, "list every job that matches"},
            {0},
        },
    .only_reads = true,
    .run = run,
};
