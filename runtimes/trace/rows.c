#include "runtimes/trace/rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "jobs/guardrails/guardrails.h"

static const char *const group_names[] = {
    [ROWS_PROCESSES] = "programs",
    [ROWS_READS] = "reads",
    [ROWS_SEARCHES] = "searches for files that are not there",
    [ROWS_FAILED_READS] = "failed reads",
    [ROWS_WRITES] = "writes",
    [ROWS_CONNECTIONS] = "connections",
};
/* docs/tracing.md states the limits. */
#define GROUP_TEXT_BYTES (8 * MIB)
/* A process is never left out for its size. Once processes have used up their text, they get the short limit. */
enum { PATH_BYTES = 4096, ARGV_BYTES = 32 * 1024, SHORT_BYTES = 256 };
#define ELLIPSIS "\u2026"

/* One finding for each rule, however many rows it matches. */
static void add_new_findings(struct findings *list, const struct findings *found)
{
    for (size_t index = 0; index < found->count; index++) {
        const struct finding *next = &found->items[index];
        const int rule_size = (int)strcspn(next->detail, ":");
        OWNED_MEMORY char *detail = xasprintf("%.*s: in an argument, a path or a host's name", rule_size, next->detail);
        bool known = false;
        for (size_t i = 0; i < list->count; i++)
            known |= same_text(list->items[i].detail, detail);
        if (!known)
            findings_add(list, next->source, next->kind, next->action, "%s", detail);
    }
}

static void add_filtered(struct rows *rows, const char *text, size_t size, struct buffer *out)
{
    OWNED(findings) struct findings found = {0};
    OWNED(guard_filter)
    struct guard_filter *filter = guard_filter_new(rows->guardrails, "trace", GUARDED_DATA, sink_to_buffer, out);
    struct error err;
    const bool filtered = guard_filter_write(filter, text, size, &err) && guard_filter_finish(filter, &found, &err);
    if (!filtered || guard_filter_blocked(filter))
        buffer_add(out, ELLIPSIS);
    add_new_findings(&rows->findings, &found);
    if (!rows->blocked)
        rows->blocked = xstrdup(guard_filter_blocked(filter));
}

/* The rules take what stands beside a slash for part of some base64, so each name in a path is filtered alone too. */
static void add_filtered_names(struct rows *rows, const char *text, struct buffer *out)
{
    enum { SHORTEST_SECRET = 16 };
    const bool is_path = strchr(text, '/');
    while (*text) {
        const size_t size = *text == '/' ? 1 : strcspn(text, "/");
        if (is_path && size >= SHORTEST_SECRET)
            add_filtered(rows, text, size, out);
        else
            buffer_append(out, text, size);
        text += size;
    }
}

/* Filters the whole text before it is cut, as half a secret would match no rule. */
static char *guarded_text(struct rows *rows, const char *text, size_t max_bytes)
{
    OWNED(buffer) struct buffer once = {0};
    OWNED(buffer) struct buffer twice = {0};
    add_filtered(rows, text, strlen(text), &once);
    add_filtered_names(rows, buffer_text(&once), &twice);

    struct buffer valid = {0};
    text_append_valid(&valid, buffer_text(&twice), twice.size);
    if (valid.size > max_bytes) {
        buffer_resize(&valid, utf8_start(valid.data, max_bytes));
        buffer_add(&valid, ELLIPSIS);
        rows->shortened++;
    }
    return buffer_take(&valid);
}

char *rows_guard_text(struct rows *rows, const char *text)
{
    return guarded_text(rows, text, PATH_BYTES);
}

static char *guarded_argv(struct rows *rows, const struct strings *argv, size_t max_bytes)
{
    enum { QUOTES_AND_COMMA = 3 };
    OWNED(json) json_t *words = json_array();
    size_t next = 0;
    for (size_t used_bytes = 0; next < argv->count && used_bytes < max_bytes; next++) {
        OWNED_MEMORY char *word = guarded_text(rows, argv->items[next], max_bytes - used_bytes);
        json_array_append_new(words, json_string(word));
        used_bytes += strlen(word) + QUOTES_AND_COMMA;
    }
    if (next < argv->count) {
        json_array_append_new(words, json_string(ELLIPSIS));
        rows->shortened++;
    }
    return json_compact(words);
}

int rows_add_process(struct rows *rows, int pid, int parent_pid, int64_t started_ms)
{
    if (rows->groups[ROWS_PROCESSES].count == GROUP_ROWS_MAX) {
        rows->groups[ROWS_PROCESSES].left_out++;
        return NO_ROW;
    }
    rows->groups[ROWS_PROCESSES].count++;
    *APPEND(rows->trace.processes, rows->trace.process_count) =
        (struct traced_process){pid, parent_pid, .started_ms = started_ms, .duration_ms = -1, .exit_code = -1};
    return (int)rows->trace.process_count - 1;
}

void rows_describe_process(struct rows *rows, int index, const char *path, const struct strings *argv, const char *cwd)
{
    if (index == NO_ROW || rows->trace.processes[index].argv)
        return;
    struct traced_process *process = &rows->trace.processes[index];
    int64_t *text_bytes = &rows->groups[ROWS_PROCESSES].text_bytes;
    const bool has_room = *text_bytes < GROUP_TEXT_BYTES;
    process->path = guarded_text(rows, path ? path : "", has_room ? PATH_BYTES : SHORT_BYTES);
    process->cwd = guarded_text(rows, cwd ? cwd : "", has_room ? PATH_BYTES : SHORT_BYTES);
    process->argv = guarded_argv(rows, argv, has_room ? ARGV_BYTES : SHORT_BYTES);
    *text_bytes += (int64_t)(strlen(process->path) + strlen(process->cwd) + strlen(process->argv));
}

static bool is_search(const char *path, const char *error)
{
    static const char *const folders[] = {"/usr", "/lib",   "/lib64",     "/bin", "/sbin",
                                          "/opt", "/setup", "/workspace", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders) && same_text(error, "ENOENT"); i++)
        if (path_is_within(path, folders[i]))
            return true;
    return false;
}

static enum row_group group_of(enum access_kind kind, const char *target, const char *error)
{
    if (kind == ACCESS_READ && !error)
        return ROWS_READS;
    if (kind == ACCESS_READ)
        return is_search(target, error) ? ROWS_SEARCHES : ROWS_FAILED_READS;
    return kind == ACCESS_WRITE ? ROWS_WRITES : ROWS_CONNECTIONS;
}

void rows_count_access(struct rows *rows, int pid, enum access_kind kind, const char *target, const char *error,
                       int64_t time_ms)
{
    OWNED_MEMORY char *key = xasprintf("%d %d %s %s", pid, kind, error ? error : "", target);
    const int64_t place = json_integer_at(rows->access_places, key, NO_ROW);
    if (place != NO_ROW) {
        rows->trace.accesses[place].count++;
        return;
    }
    const enum row_group group = group_of(kind, target, error);
    if (rows->groups[group].count == GROUP_ROWS_MAX || rows->groups[group].text_bytes >= GROUP_TEXT_BYTES) {
        rows->groups[group].left_out++;
        return;
    }
    rows->groups[group].count++;
    rows->groups[group].text_bytes += (int64_t)strlen(target);
    if (!rows->access_places)
        rows->access_places = json_object();
    json_object_set_new_nocheck(rows->access_places, key, json_integer((json_int_t)rows->trace.access_count));
    *APPEND(rows->trace.accesses, rows->trace.access_count) =
        (struct traced_access){pid, kind, guarded_text(rows, target, PATH_BYTES), xstrdup(error), 1, time_ms};
}

void rows_withdraw_last_process(struct rows *rows)
{
    struct trace *trace = &rows->trace;
    struct traced_process *process = &trace->processes[--trace->process_count];
    traced_process_cleanup(process);
    while (trace->access_count && trace->accesses[trace->access_count - 1].pid == process->pid)
        traced_access_cleanup(&trace->accesses[--trace->access_count]);
    json_object_clear(rows->access_places); /* no process from before is alive to need its places */
}

void rows_report_limits(struct rows *rows)
{
    for (enum row_group group = 0; group < ROW_GROUP_COUNT; group++)
        if (rows->groups[group].left_out)
            findings_add(&rows->findings, "trace", "trace_limit", "warned",
                         "the trace is full after %" PRId64 " %s, and %" PRId64 " more are missing from it",
                         rows->groups[group].count, group_names[group], rows->groups[group].left_out);
    if (rows->shortened)
        findings_add(&rows->findings, "trace", "trace_limit", "warned",
                     "long arguments or paths are cut short in %" PRId64 " places, which end with " ELLIPSIS,
                     rows->shortened);
}

void rows_cleanup(struct rows *rows)
{
    trace_cleanup(&rows->trace);
    findings_cleanup(&rows->findings);
    free(rows->blocked);
    json_decref(rows->access_places);
    *rows = (struct rows){.guardrails = rows->guardrails};
}
