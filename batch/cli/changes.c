#include "batch/cli/changes.h"

#include "batch/output/notice.h"

struct changes {
    json_t *known; /* a set of the sources that the user has been told of */
    struct findings news;
};

static void changes_cleanup(struct changes *changes)
{
    json_decref(changes->known);
    findings_cleanup(&changes->news);
}

static bool add_finding(void *context, const struct row *row, struct error *err)
{
    (void)err;
    struct changes *changes = context;
    OWNED(json) json_t *finding = record_from_row(row);
    const char *source = json_text_at(finding, "source");
    if (!json_object_get(changes->known, source) || json_integer_at(finding, "attempt", 0))
        findings_add(&changes->news, source, json_text_at(finding, "kind"), json_text_at(finding, "action"), "%s", "");
    return true;
}

bool changes_notice(const struct caller *caller, const struct ids *ids, const struct findings *told, struct error *err)
{
    OWNED(changes) struct changes changes = {.known = json_object()};
    for (size_t i = 0; told && i < told->count; i++)
        json_object_set_new(changes.known, told->items[i].source, json_true());
    if (!client_rows(caller, ids, ROWS_FINDINGS, add_finding, &changes, err))
        return false;
    notice_changes(&changes.news);
    return true;
}
