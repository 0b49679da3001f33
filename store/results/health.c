#include "store/results/health.h"

#include <stdlib.h>

#include "jobs/yaml/schema.h"
#include "store/connection/db.h"

/* In the order of enum symptom_kind. */
static const char *const kind_names[] = {"ready", "claimed", "silent", "delivery", "on_finish", NULL};

bool store_symptoms(struct store *store, int64_t late_ms, struct symptoms *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err))
        return false;
    OWNED(cursor)
    struct cursor row = db_query(
        store, SQL_symptoms,
        ARGS(INT(now_ms, store->now_ms), INT(late_ms, late_ms), INT(outbox_enabled, store->outbox_enabled)), err);
    while (cursor_next(&row))
        *APPEND(out->items, out->count) = (struct symptom){
            .kind = (enum symptom_kind)choice_index(kind_names, cursor_text(&row, "kind")),
            .subject = xstrdup(cursor_text(&row, "subject")),
            .count = cursor_int(&row, "count"),
            .first_job_id = cursor_int(&row, "first_job_id"),
            .failure = xstrdup(cursor_text(&row, "failure")),
        };
    return !row.failed;
}

void symptoms_cleanup(struct symptoms *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].subject);
        free(list->items[i].failure);
    }
    free(list->items);
}
