#include "store/results/activity.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "store/results/inert_rows.h"

enum { FOUND_MAX = 50, SEARCH_MS = 50, SEARCH_BATCH = 500 };

static bool add_run(struct store *store, int64_t id, json_t *object, const char *key, struct error *err)
{
    OWNED(json) json_t *rows = json_array();
    if (!inert_rows_add(store, SQL_activity_run, ARGS(INT(id, id)), rows, err))
        return false;
    json_object_set(object, key, json_array_size(rows) ? json_array_get(rows, 0) : json_null());
    return true;
}

static bool add_schedules(struct store *store, const char *scope, json_t *schedules, struct error *err)
{
    if (!inert_rows_add(store, SQL_activity_schedules, ARGS(TEXT(scope, scope), INT(never_ms, NEVER_MS)), schedules,
                        err))
        return false;
    size_t i;
    json_t *row;
    json_array_foreach (schedules, i, row) {
        if (!inert_rows_add(store, SQL_activity_schedule_runs, ARGS(INT(id, json_integer_at(row, "id", 0))),
                            array_member(row, "recent"), err) ||
            !add_run(store, json_integer_at(row, "last_run_id", 0), row, "last", err))
            return false;
    }
    return true;
}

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
              add_schedules(store, scope, array_member(now, "schedules"), err) &&
              inert_rows_add(store, scope ? SQL_activity_scope_spend : SQL_activity_spend,
                             ARGS(TEXT(scope, scope), INT(now_ms, store->now_ms)), array_member(now, "spend"), err) &&
              (scope || inert_rows_add(store, SQL_activity_workers, NULL, array_member(now, "workers"), err));
    return ok ? TAKE(now) : NULL;
}

bool store_newest_jobs(struct store *store, const struct job_filter *filter, int64_t limit, struct ids *out,
                       struct error *err)
{
    if (!filter->until_ms)
        return store_find_jobs(store, filter, limit, out, err);
    return db_read_ids(store, SQL_activity_jobs_between,
                       ARGS(TEXT(scope, filter->scope), INT(since_ms, filter->since_ms),
                            INT(until_ms, filter->until_ms), INT(limit, limit)),
                       out, err);
}

json_t *store_recent_runs(struct store *store, const struct job_filter *filter, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids chosen = {0};
    OWNED_MEMORY char *jobs = ids_json(filter->ids->items, filter->ids->count);
    const struct arg *args = ARGS(TEXT(ids, jobs), TEXT(scope, filter->scope), INT(since_ms, filter->since_ms),
                                  INT(until_ms, filter->until_ms));
    if (!txn_read(store, &txn, err) || !db_ids(store, SQL_activity_run_sample, args, &chosen, err))
        return NULL;
    OWNED(json) json_t *runs = json_array();
    for (size_t i = 0; i < chosen.count; i++) {
        if (!inert_rows_add(store, SQL_activity_run, ARGS(INT(id, chosen.items[i])), runs, err))
            return NULL;
    }
    return TAKE(runs);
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

/* The id that the text names, or 0. */
static int64_t id_in(const char *text)
{
    const char *digits = text + (*text == '#');
    return strspn(digits, "0123456789") == strlen(digits) ? strtoll(digits, NULL, 10) : 0;
}

struct search {
    struct job_filter rest; /* the jobs that it has yet to look at */
    char *pattern;
    int64_t named;
    const struct ids *also;
    struct ids found;
    int64_t newest;
};

static void search_cleanup(struct search *search)
{
    free(search->pattern);
    ids_cleanup(&search->found);
}

static bool look_at(struct store *store, struct search *search, int64_t id, struct error *err)
{
    OWNED(cursor)
    struct cursor row =
        db_query(store, SQL_activity_search,
                 ARGS(INT(id, id), TEXT(pattern, search->pattern), INT(end_bytes, SEARCH_END_BYTES)), err);
    if (!cursor_next(&row))
        return !row.failed;
    if (cursor_int(&row, "found") || id == search->named || ids_contain(search->also, id))
        ids_add(&search->found, id);
    search->newest = max64(search->newest, id);
    search->rest.before_id = id;
    return true;
}

/* Leaves `before_id` at 0 once it has looked at every job. */
static bool scan(struct store *store, struct search *search, struct error *err)
{
    const int64_t deadline_ms = clock_steady_ms() + SEARCH_MS;
    for (;;) {
        OWNED(ids) struct ids batch = {0};
        if (!store_find_jobs(store, &search->rest, SEARCH_BATCH, &batch, err))
            return false;
        for (size_t i = 0; i < batch.count; i++) {
            const bool enough = search->found.count >= FOUND_MAX || clock_steady_ms() >= deadline_ms;
            if (enough && search->newest && !search->rest.ids)
                return true;
            if (!look_at(store, search, batch.items[i], err))
                return false;
        }
        if (batch.count < SEARCH_BATCH) {
            search->rest.before_id = 0;
            return true;
        }
    }
}

/* Adds the job that the text names, if the scan has not reached it. */
static bool add_named(struct store *store, struct search *search, struct error *err)
{
    struct job_filter named = search->rest;
    named.ids = &(struct ids){&search->named, 1};
    return !search->named || !named.before_id || store_find_jobs(store, &named, 1, &search->found, err);
}

json_t *store_search(struct store *store, const struct job_filter *filter, const char *text, const struct ids *also,
                     struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(search) struct search search = {*filter, containing(text), id_in(text), also, {0}, 0};
    if (!txn_read(store, &txn, err) || !scan(store, &search, err) ||
        (!filter->before_id && !add_named(store, &search, err)))
        return NULL;
    OWNED(json)
    json_t *answer =
        json_pack("{sI sI}", "before", (json_int_t)search.rest.before_id, "newest", (json_int_t)search.newest);
    json_t *jobs = array_member(answer, "jobs");
    for (size_t i = 0; i < search.found.count; i++) {
        if (!inert_rows_add(store, SQL_report_line, ARGS(INT(id, search.found.items[i])), jobs, err))
            return NULL;
    }
    return add_run(store, filter->run, answer, "run", err) ? TAKE(answer) : NULL;
}
