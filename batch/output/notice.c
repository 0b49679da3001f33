#include "batch/output/notice.h"

#include <string.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/json.h"
#include "jobs/base/text.h"

void notice(const char *format, ...)
{
    OWNED_MEMORY char *text = FORMAT_ARGUMENTS(format);

    OWNED(buffer) struct buffer line = {0};
    buffer_add(&line, "sandbatch: ");
    text_append_inert(&line, text, strlen(text), false);
    buffer_add(&line, "\n");
    write_all(STDERR_FILENO, line.data, line.size);
}

void notice_each(const struct strings *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        notice("%s", lines->items[i]);
}

void notice_progress(void *context, const char *line)
{
    (void)context;
    notice("%s", line);
}

void notice_warnings(const struct findings *findings)
{
    enum { SHOWN_MAX = 10 };
    size_t count = 0;
    for (const struct finding *item = findings->items; item < findings->items + findings->count; item++)
        if (same_text(item->action, "warned") && count++ < SHOWN_MAX)
            notice("%s: warning: %s", item->source, item->detail);
    if (count > SHOWN_MAX)
        notice("%zu more warnings are among the findings that `sandbatch check` prints", count - SHOWN_MAX);
}

static bool is_omission(const struct finding *item)
{
    return same_text(item->action, "left_out") || same_text(item->action, "dropped");
}

static bool is_change(const struct finding *item)
{
    return finding_is_change(item->action) && !is_omission(item);
}

/* "VERB a (kind, kind), b (kind) and 5 more; " */
static void list_sources(struct buffer *line, const char *verb, const struct findings *findings,
                         bool (*chosen)(const struct finding *))
{
    enum { NAMED_MAX = 4 };
    OWNED(json) json_t *sources = json_object();
    for (const struct finding *item = findings->items; item < findings->items + findings->count; item++) {
        if (!chosen(item))
            continue;
        if (!json_object_get(sources, item->source))
            json_object_set_new(sources, item->source, json_object());
        json_object_set_new(json_object_get(sources, item->source), item->kind, json_true());
    }
    size_t named = 0, count = json_object_size(sources);
    for (void *at = json_object_iter(sources); at && named < NAMED_MAX; at = json_object_iter_next(sources, at)) {
        json_t *kinds = json_object_iter_value(at);
        buffer_printf(line, "%s %.200s", named++ ? "," : verb, json_object_iter_key(at));
        for (void *kind = json_object_iter(kinds); kind; kind = json_object_iter_next(kinds, kind))
            buffer_printf(line, "%s%s", kind == json_object_iter(kinds) ? " (" : ", ", json_object_iter_key(kind));
        buffer_add(line, ")");
    }
    if (count > named)
        buffer_printf(line, " and %zu more", count - named);
    buffer_add(line, count ? "; " : "");
}

char *changes_describe(const struct findings *findings)
{
    OWNED(buffer) struct buffer line = {0};
    list_sources(&line, "changed", findings, is_change);
    list_sources(&line, "left out", findings, is_omission);
    if (!line.size)
        return NULL;
    bool sanitised = false;
    for (const struct finding *item = findings->items; item < findings->items + findings->count; item++)
        sanitised |= is_change(item) && !same_text(item->action, "redacted") && !starts_with(item->source, "out/") &&
                     !same_text(item->source, "cases");
    buffer_printf(&line, "%sthe findings say more", sanitised ? "`type: binary` keeps an input exact, and " : "");
    return buffer_take(&line);
}

void notice_changes(const struct findings *findings)
{
    OWNED_MEMORY char *line = changes_describe(findings);
    if (line)
        notice("%s", line);
}
