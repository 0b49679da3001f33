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
