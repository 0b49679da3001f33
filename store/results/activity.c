#include "store/results/activity.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "store/results/inert_rows.h"

enum { FOUND_MAX = 50, SEARCH_MS = 50 };

json_t *store_activity(struct store *store, const char *scope, struct error *err)
{
    static const struct {
        const char *status;
        int64_t limit;
    } lists[] = {{"running", 100}, {"held", 100}, {"queued", 20}};
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err))
        return NULL;
    OWNED(json) json_t *now = json_object();
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const struct arg *args = ARGS(TEXT(scope, scope), TEXT(status, lists[i].status), INT(limit, lists[i].limit));
        if (!inert_rows_add(store, SQL_activity_jobs, args, array_member(now, lists[i].status), err))
            return NULL;
    }
    bool ok = inert_rows_add(store, SQL_activity_unfinished, ARGS(TEXT(scope, scope)), array_member(now, "unfinished"),
                             err) &&
              inert_rows_add(store, SQL_activity_schedules, ARGS(TEXT(scope, scope), INT(never_ms, NEVER_MS)),
                             array_member(now, "schedules"), err) &&
              inert_rows_add(store, scope ? SQL_activity_scope_spend : SQL_activity_spend,
                             ARGS(TEXT(scope, scope), INT(now_ms, store->now_ms)), array_member(now, "spend"), err) &&
              (scope || inert_rows_add(store, SQL_activity_workers, NULL, array_member(now, "workers"), err));
    return ok ? TAKE(now) : NULL;
}

/* For LIKE, whose own wildcards stand for themselves. The caller frees it. */
static char *containing(const char *text)
{
    struct buffer pattern = {0};
    buffer_add(&pattern, "%");
    for (; *text; text++)
        buffer_printf(&pattern, strchr("%_\\", *text) ? "\\%c" : "%c", *text);
    buffer_add(&pattern, "%");
    return buffer_take(&pattern);
}

/* Moves *before on. Leaves out the job `named`. */
static bool scan(struct store *store, const char *scope, const char *text, int64_t named, int64_t *before,
                 struct ids *found, struct error *err)
{
    const int64_t deadline_ms = clock_steady_ms() + SEARCH_MS;
    OWNED_MEMORY char *pattern = containing(text);
    OWNED(cursor)
    struct cursor row =
        db_query(store, SQL_activity_search,
                 ARGS(TEXT(scope, scope), TEXT(pattern, pattern), INT(before, *before ? *before : INT64_MAX)), err);
    while (cursor_next(&row)) {
        *before = cursor_int(&row, "id");
        if (*before != named && cursor_int(&row, "found"))
            ids_add(found, *before);
        if (found->count >= FOUND_MAX || clock_steady_ms() >= deadline_ms)
            return true;
    }
    *before = 0;
    return !row.failed;
}

json_t *store_search(struct store *store, const char *scope, const char *text, int64_t before, struct error *err)
{
    const int64_t named = strspn(text, "0123456789") == strlen(text) ? strtoll(text, NULL, 10) : 0;
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids found = {0};
    if (!txn_read(store, &txn, err) ||
        (!before && !db_ids(store, SQL_activity_search_id, ARGS(TEXT(scope, scope), INT(id, named)), &found, err)) ||
        !scan(store, scope, text, named, &before, &found, err))
        return NULL;
    OWNED(json) json_t *answer = json_pack("{sI}", "before", (json_int_t)before);
    json_t *jobs = array_member(answer, "jobs");
    for (size_t i = 0; i < found.count; i++) {
        if (!inert_rows_add(store, SQL_report_line, ARGS(INT(id, found.items[i])), jobs, err))
            return NULL;
    }
    return TAKE(answer);
}
