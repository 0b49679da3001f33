#include <stdio.h>
#include <string.h>

#include "batch/cli/trace_text.h"
#include "batch/command/command.h"
#include "batch/output/records.h"
#include "batch/output/review.h"
#include "jobs/base/text.h"

enum {
    FIELD_WIDTH = 19,
    VALUE_BYTES_MAX = 2000,
    OUTPUT_BYTES_MAX = 4000,
    SECTION_ROWS_MAX = 50,
};

static void print_fields(json_t *job)
{
    const char *key;
    json_t *value;
    json_object_foreach (job, key, value) {
        if (same_text(key, "spec")) /* the details start here */
            break;
        OWNED(buffer) struct buffer text = {0};
        OWNED(buffer) struct buffer inert = {0};
        record_append_text(&text, value, false);
        bool dull = !text.size || same_text(text.data, "{}") ||
                    (same_text(text.data, "0") && (ends_with(key, "_truncated") || same_text(key, "priority")));
        if (dull || same_text(key, "stdout") || same_text(key, "stderr"))
            continue;
        text_append_inert(&inert, text.data, (size_t)min64((int64_t)text.size, VALUE_BYTES_MAX), false);
        printf("%-*s %s%s\n", FIELD_WIDTH - 1, key, inert.data,
               text.size > VALUE_BYTES_MAX ? "... (--json has all)" : "");
    }
}

static bool print_section(const struct job_section *section, const json_t *rows, bool whole, struct error *err)
{
    size_t count = json_array_size(rows);
    if (count < section->least)
        return true;
    printf("\n%s:\n", section->title);
    OWNED(records) struct records *records = records_new(FORMAT_TEXT);
    records_columns(records, section->columns);
    size_t shown = whole || count < SECTION_ROWS_MAX ? count : SECTION_ROWS_MAX;
    for (size_t i = 0; i < shown; i++) {
        if (!records_add(records, json_array_get(rows, i), err))
            return false;
    }
    if (!records_finish(records, err))
        return false;
    if (shown < count)
        printf("(%zu more; --all shows them)\n", count - shown);
    return true;
}

static bool print_output(const json_t *job, const char *stream, bool whole, struct error *err)
{
    const char *text = json_text_at(job, stream);
    size_t size = text ? strlen(text) : 0;
    if (!size)
        return true;
    size_t skipped = whole || size <= OUTPUT_BYTES_MAX ? 0 : size - OUTPUT_BYTES_MAX;
    skipped += utf8_continuation_size(text + skipped, size - skipped);
    printf("\n%s%s:\n", stream, skipped ? " (the end of it; `sandbatch logs` has the rest)" : "");
    return review_print_quoted(text + skipped, size - skipped, err);
}

static bool print_job(json_t *job, bool whole, struct error *err)
{
    bool held = same_text(json_text_at(job, "status"), status_name(STATUS_HELD));
    print_fields(job);
    for (const struct job_section *section = job_sections; section->key; section++)
        if (!print_section(section, json_object_get(job, section->key), whole || held, err))
            return false;
    if (!review_print(json_object_get(job, "files"), json_object_get(job, "access"), err))
        return false;
    if (json_is_object(json_object_get(job, "trace")))
        printf("\nIt was traced: `sandbatch show %lld --trace` shows what it did.\n",
               (long long)json_integer_at(job, "id", 0));
    return print_output(job, "stdout", whole, err) && print_output(job, "stderr", whole, err);
}

static bool run(struct invocation *call, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    if (!invocation_ids(call, &ids, err))
        return false;
    OWNED(records) struct records *records = records_new(call->format);
    const bool text = call->format == FORMAT_TEXT, whole = flag_given(call, "all");
    const bool trace = flag_given(call, "trace");
    if (trace && !text && call->format != FORMAT_JSON)
        return error_invalid(err,
                             "--trace prints text or JSON; for other formats, query the views processes and accesses");
    unsigned parts = JOB_ROW_ONLY; /* all that CSV can hold */
    if (text || call->format == FORMAT_JSON)
        parts = JOB_DETAILS | (flag_given(call, "review") ? JOB_FILES : 0) | (whole ? JOB_WHOLE_FILES : 0) |
                (text ? JOB_ACCESS : 0) | (trace ? JOB_WHOLE_TRACE : 0);
    for (size_t i = 0; i < ids.count; i++) {
        OWNED(json) json_t *job = client_job(&call->caller, ids.items[i], parts, err);
        if (i && text)
            printf("\n");
        if (!job)
            return false;
        if (text && trace)
            trace_print(job, whole);
        else if (text ? !print_job(job, whole, err) : !records_add(records, job, err))
            return false;
    }
    return records_finish(records, err);
}

const struct command command_show = {
    .name = "show",
    .group = GROUP_RESULTS,
    .arguments = "ID...",
    .summary = "show a job's status, output, files and history",
    .description = "For a job that is held for approval, `show` also prints what is being approved: the command, the "
                   "access that the job will "
                   "have, and its code and inputs as they were stored.",
    .least_arguments = 1,
    .most_arguments = SIZE_MAX,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            {"review", 0, NULL, "show the access, code and inputs, even if the job is not held"},
            {"trace", 0, NULL, "show a traced job's programs, files written, connections and refusals"},
            {"all", 'a', NULL, "print lists, output and inputs in full"},
            {0},
        },
    .only_reads = true,
    .run = run,
};
