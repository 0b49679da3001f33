#include "batch/cli/changes.h"

#include "batch/output/notice.h"

bool changes_notice(const struct caller *caller, const struct ids *ids, const struct findings *told, struct error *err)
{
    OWNED(findings) struct findings news = {0};
    OWNED(json) json_t *known = json_object();
    for (size_t i = 0; told && i < told->count; i++)
        json_object_set_new(known, told->items[i].source, json_true());
    for (size_t i = 0; i < ids->count; i++) {
        OWNED(json) json_t *rows = client_records(caller, ids->items[i], ROWS_FINDINGS, err);
        if (!rows)
            return false;
        for (size_t k = 0; k < json_array_size(rows); k++) {
            const json_t *row = json_array_get(rows, k);
            const char *source = json_text_at(row, "source");
            if (!json_object_get(known, source) || json_integer_at(row, "attempt", 0))
                findings_add(&news, source, json_text_at(row, "kind"), json_text_at(row, "action"), "%s", "");
        }
    }
    notice_changes(&news);
    return true;
}
