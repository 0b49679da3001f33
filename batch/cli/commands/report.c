#include "batch/command/job_filter.h"
#include "batch/report/document.h"
#include "batch/report/live.h"

/* The filter as it was typed, for the page's heading. */
static json_t *describe_filter(const struct invocation *call)
{
    json_t *words = json_array();
    for (size_t i = 0; i < call->value_count; i++) {
        const struct flag_value *value = &call->values[i];
        if (same_text(value->flag->name, "output") || same_text(value->flag->name, "home"))
            continue;
        OWNED_MEMORY char *word = xasprintf("--%s %s", value->flag->name, value->text);
        json_array_append_new(words, json_lossy_text(word));
    }
    return words;
}

static bool run(struct invocation *call, struct error *err)
{
    const char *path = flag_text(call, "output");
    if (!path || !*path)
        return error_invalid(err, "say where the page goes: -o FILE.html, or -o - for stdout");
    struct job_filter filter = {0};
    OWNED(strings) struct strings labels = {0};
    if (!job_filter_read(call, &filter, &labels, err) || !client_open(&call->client, err))
        return false;
    OWNED(json) json_t *report = report_read(&call->caller, filter, err);
    if (!report)
        return false;
    if (!json_integer_at(report, "jobs", 0))
        notice("no jobs found");
    json_object_set_new(report, "filter", describe_filter(call));

    OWNED(buffer) struct buffer page = {0};
    document_append(&page, DOCUMENT_REPORT, report);
    if (same_text(path, "-"))
        return sink_to_stdout(NULL, page.data, page.size, err);
    return file_write(path, page.data, page.size, 0666, err);
}

const struct command command_report = {
    .name = "report",
    .group = GROUP_RESULTS,
    .summary = "write one HTML page about the jobs, failures first",
    .description = "The page needs no server and loads nothing. Its counts and charts cover every job that matches. "
                   "It shows up to 200 failures and 100 other jobs in full, and says what it left out.",
    .flags =
        (const struct flag[]){{"output", 'o', "FILE", "the page to write, or - for stdout"}, JOB_FILTER_FLAGS, {0}},
    .only_reads = true,
    .run = run,
};
