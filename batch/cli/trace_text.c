#include "batch/cli/trace_text.h"

#include <stdio.h>
#include <string.h>

#include "jobs/base/text.h"

enum { TEXT_BYTES = 200, DEPTH_MAX = 20 };

static void add_line(struct buffer *out, const char *text, bool whole)
{
    const size_t size = text ? strlen(text) : 0;
    const bool cut = !whole && size > TEXT_BYTES;
    text_append_inert(out, text ? text : "", cut ? utf8_start(text, TEXT_BYTES) : size, false);
    buffer_add(out, cut ? "..." : "");
}

static void print_entry(const json_t *entry, int64_t first_ms, bool whole)
{
    const char *kind = json_text_at(entry, "kind"), *outcome = json_text_at(entry, "outcome");
    const int64_t duration_ms = json_integer_at(entry, "duration_ms", -1), count = json_integer_at(entry, "count", 1);
    const bool is_process = same_text(kind, "process");
    char pid[24] = "", took[24] = "";
    if (is_process)
        snprintf(pid, sizeof(pid), "%lld", (long long)json_integer_at(entry, "pid", 0));
    if (duration_ms >= 0)
        snprintf(took, sizeof(took), "%.3fs", (double)duration_ms / 1000);

    OWNED(buffer) struct buffer what = {0};
    const int depth = (int)min64(json_integer_at(entry, "depth", 0), DEPTH_MAX);
    buffer_printf(&what, "%*s%s ", 2 * depth, "", is_process ? "$" : kind);
    add_line(&what, json_text_at(entry, "text"), whole);
    if (count > 1)
        buffer_printf(&what, " (%lld times)", (long long)count);
    printf("%9.3fs %9s %6s  %-15s  %s\n", (double)(json_integer_at(entry, "at_ms", 0) - first_ms) / 1000, took, pid,
           outcome ? outcome : "", what.data);
}

static void print_findings(const json_t *job, int64_t attempt)
{
    size_t i;
    json_t *finding;
    json_array_foreach (json_object_get(job, "findings"), i, finding) {
        if (!same_text(json_text_at(finding, "source"), "trace") || json_integer_at(finding, "attempt", 0) != attempt)
            continue;
        OWNED(buffer) struct buffer detail = {0};
        add_line(&detail, json_text_at(finding, "detail"), true);
        printf("%s: %s\n", json_text_at(finding, "action"), detail.data);
    }
}

void trace_print(const json_t *job, bool whole)
{
    const json_t *trace = json_object_get(job, "trace"), *entries = json_object_get(trace, "entries");
    const long long id = json_integer_at(job, "id", 0), attempt = json_integer_at(trace, "attempt", 0);
    const long long cached_from = json_integer_at(job, "cached_from", 0);
    if (cached_from) {
        printf("job %lld ran nothing: it has the result of job %lld, from the cache\n", id, cached_from);
        return;
    }
    if (!entries) {
        const bool traced = json_is_true(json_object_get(json_object_get(job, "spec"), "trace"));
        printf("job %lld %s\n", id,
               traced ? "has no trace: one is stored when an attempt that started a program ends"
                      : "was not traced; set `trace: true` in its manifest, or use `exec --trace`");
        return;
    }
    OWNED(buffer) struct buffer name = {0};
    add_line(&name, json_text_at(job, "name"), true);
    printf("job %lld (%s), %s; attempt %lld\n", id, name.data, json_text_at(job, "status"), attempt);
    printf("%10s %9s %6s  %-15s  %s\n", "START", "TOOK", "PID", "OUTCOME", "WHAT");
    for (size_t i = 0; i < json_array_size(entries); i++)
        print_entry(json_array_get(entries, i), json_integer_at(json_array_get(entries, 0), "at_ms", 0), whole);
    print_findings(job, attempt);
}
