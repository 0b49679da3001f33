#include <unistd.h>

#include "batch/command/command.h"

static bool run(struct invocation *call, struct error *err)
{
    struct query query = {.sql = call->arguments.items[0], .scope = flag_text(call, "scope"), .private_tables = true};
    OWNED(buffer) struct buffer input = {0};
    if (same_text(query.sql, "-")) {
        if (!fd_stream(STDIN_FILENO, sink_to_buffer, &input, err))
            return error_wrap(err, "stdin");
        query.sql = buffer_text(&input);
    }
    OWNED(records) struct records *records = records_new(call->format);
    OWNED(query_result) struct query_result result = {0};
    if (!flag_duration(call, "timeout", &query.timeout_ms, err) || !client_open(&call->client, err) ||
        !client_query(&call->caller, &query, records_add_row, records, &result, err))
        return false;
    records_columns(records, (const char *const *)result.columns.items);
    return records_finish(records, err);
}

const struct command command_query = {
    .name = "query",
    .group = GROUP_RESULTS,
    .arguments = "SQL",
    .summary = "run one read-only SQL statement on the results",
    .description = "The view `results` has a row for each job. Other views include `runs`, `cases`, `artifacts` and "
                   "`events`, and results.md in the manual describes them all. If SQL is -, it is read from stdin. "
                   "JSON and CSV show a BLOB as base64.",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            {"scope", 0, "NAME", "see only this scope's jobs, and only the views"},
            {"timeout", 0, "DURATION", "give up after this long"},
            {0},
        },
    .only_reads = true,
    .run = run,
};
