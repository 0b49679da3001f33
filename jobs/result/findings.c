#include "jobs/result/findings.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"

static char *valid_copy(const char *text)
{
    struct buffer copy = {0};
    text_append_valid(&copy, text, strlen(text));
    return buffer_take(&copy);
}

void findings_add(struct findings *list, const char *source, const char *kind, const char *action,
                  const char *detail_format, ...)
{
    OWNED_MEMORY char *detail = FORMAT_ARGUMENTS(detail_format);
    *APPEND(list->items, list->count) =
        (struct finding){valid_copy(source), xstrdup(kind), xstrdup(action), valid_copy(detail)};
}

bool finding_is_change(const char *action)
{
    return TEXT_IS_ONE_OF(action, "removed", "replaced", "converted", "redacted", "left_out", "dropped");
}

void findings_extend(struct findings *list, const struct findings *more)
{
    for (size_t i = 0; i < more->count; i++)
        findings_add(list, more->items[i].source, more->items[i].kind, more->items[i].action, "%s",
                     more->items[i].detail);
}

json_t *findings_to_json(const struct findings *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const struct finding *item = &list->items[i];
        json_array_append_new(array, json_pack("{ss ss ss ss}", "source", item->source, "kind", item->kind, "action",
                                               item->action, "detail", item->detail));
    }
    return array;
}

void findings_add_json(struct findings *list, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *source, *kind, *action, *detail;
        if (json_unpack(json_array_get(array, i), "{ss ss ss ss}", "source", &source, "kind", &kind, "action", &action,
                        "detail", &detail) == 0)
            findings_add(list, source, kind, action, "%s", detail);
    }
}

void findings_cleanup(struct findings *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].source);
        free(list->items[i].kind);
        free(list->items[i].action);
        free(list->items[i].detail);
    }
    free(list->items);
    *list = (struct findings){0};
}
