/* What sanitising, guardrails and artifact collection changed or noticed. A finding never quotes a secret. */
#pragma once

#include "jobs/base/json.h"

struct finding {
    char *source; /* in/sales.csv, stdin, stdout, out/report.md */
    char *kind;
    char *action;
    char *detail;
};

/* Starts as {0}. */
struct findings {
    struct finding *items;
    size_t count;
};

/* Copies its arguments, as valid UTF-8. */
void findings_add(struct findings *list, const char *source, const char *kind, const char *action,
                  const char *detail_format, ...) PRINTF_LIKE(5, 6);
/* True when the action says that data was changed or left out. Whoever submitted the job must be told of those. */
bool finding_is_change(const char *action);
void findings_extend(struct findings *list, const struct findings *more);
/* An array of {source, kind, action, detail}, which the caller owns. */
json_t *findings_to_json(const struct findings *list);
/* Adds the findings of such an array. It skips an item that lacks one of the four strings. */
void findings_add_json(struct findings *list, const json_t *array);
void findings_cleanup(struct findings *list);
