#include "store/results/results.h"

#include <string.h>

#include "store/connection/percentile.h"
#include "store/connection/row_list.h"

/* A filter as SQL, with the values that it binds. Starts as {0}. */
struct selection {
    struct buffer sql;
    struct arg args[16];
    size_t arg_count;
    struct strings texts; /* that the values borrow */
    sqlite3_stmt *statement;
};

static void selection_cleanup(struct selection *selection)
{
    sqlite3_finalize(selection->statement);
    buffer_cleanup(&selection->sql);
    strings_cleanup(&selection->texts);
}

static void add_piece(struct selection *selection, enum statement piece, struct arg arg)
{
    OWNED_MEMORY char *text = db_text(piece);
    buffer_add(&selection->sql, text);
    if (!arg.name)
        return;
    if (arg.data) {
        strings_add(&selection->texts, arg.data);
        arg.data = selection->texts.items[selection->texts.count - 1];
    }
    selection->args[selection->arg_count++] = arg;
}

static void add_statuses(struct selection *selection, unsigned statuses)
{
    OWNED(strings) struct strings names = {0};
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (statuses & (1U << status))
            strings_add(&names, status_name(status));
    }
    OWNED_MEMORY char *list = strings_json(&names);
    if (names.count == 1)
        add_piece(selection, SQL_filter_status, (struct arg)TEXT(status, names.items[0]));
    else if (names.count)
        add_piece(selection, SQL_filter_statuses, (struct arg)TEXT(statuses, list));
}

static bool add_filter(struct store *store, struct selection *selection, const struct job_filter *filter,
                       bool newest_first, struct error *err)
{
    int64_t run_id = filter->run;
    if (run_id && !store_find_run(store, filter->scope, filter->schedule, &run_id, err))
        return false;
    OWNED_MEMORY char *labels = filter->labels && filter->labels->count ? strings_json(filter->labels) : NULL;
    OWNED_MEMORY char *ids = filter->ids ? ids_json(filter->ids->items, filter->ids->count) : NULL;
    bool pattern = filter->name && strpbrk(filter->name, "*?[");
    const struct {
        bool wanted;
        enum statement piece;
        struct arg arg;
    } pieces[] = {
        {run_id, SQL_filter_head_run, INT(run_id, run_id)},
        {!run_id, labels && !ids ? SQL_filter_head_labelled : SQL_filter_head, {0}},
        {filter->latest, SQL_filter_latest, {0}},
        {filter->name, pattern ? SQL_filter_name_pattern : SQL_filter_name, TEXT(name, filter->name)},
        {filter->scope, same_text(filter->scope, "") ? SQL_filter_no_scope : SQL_filter_scope,
         TEXT(scope, filter->scope)},
        {filter->schedule && !run_id, SQL_filter_schedule, TEXT(schedule, filter->schedule)},
        {filter->since_ms, newest_first ? SQL_filter_since_newest : SQL_filter_since, INT(since_ms, filter->since_ms)},
        {filter->until_ms, SQL_filter_until, INT(until_ms, filter->until_ms)},
        {filter->before_id, SQL_filter_before, INT(before_id, filter->before_id)},
        {labels, SQL_filter_labels, TEXT(labels, labels)},
        {ids, SQL_filter_ids, TEXT(ids, ids)},
        {filter->retryable, SQL_filter_retryable, {0}},
    };
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        if (pieces[i].wanted)
            add_piece(selection, pieces[i].piece, pieces[i].arg);
    }
    add_statuses(selection, filter->statuses);
    return true;
}

static struct cursor selection_run(struct store *store, struct selection *selection, struct error *err)
{
    if (sqlite3_prepare_v2(store->db, selection->sql.data, -1, &selection->statement, NULL) != SQLITE_OK)
        return (struct cursor){.failed = !db_fail(store->db, err)};
    return db_bind(selection->statement, selection->args, err);
}

bool store_find_jobs(struct store *store, const struct job_filter *filter, int64_t limit, struct ids *out,
                     struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err))
        return false;
    OWNED(selection) struct selection selection = {0};
    if (!add_filter(store, &selection, filter, true, err))
        return false;
    add_piece(&selection, SQL_filter_newest, (struct arg)INT(limit, limit ? limit : -1));
    OWNED(cursor) struct cursor row = selection_run(store, &selection, err);
    while (cursor_next(&row))
        ids_add(out, cursor_int(&row, "id"));
    return !row.failed;
}

static bool collect_stats(struct store *store, const struct job_filter *filter, struct row_list *rows,
                          struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err) || !percentile_register(store->db, err))
        return false;
    OWNED(selection) struct selection selection = {0};
    buffer_add(&selection.sql, "WITH chosen AS (");
    if (!add_filter(store, &selection, filter, false, err))
        return false;
    buffer_add(&selection.sql, ")");
    add_piece(&selection, SQL_stats, (struct arg){0});
    OWNED(cursor) struct cursor cursor = selection_run(store, &selection, err);
    return row_list_fill(rows, &cursor, SIZE_MAX, INT64_MAX, err);
}

bool store_stats(struct store *store, const struct job_filter *filter, row_fn *take, void *context, struct error *err)
{
    OWNED(row_list) struct row_list rows = {.folder = store->tmp_folder};
    return collect_stats(store, filter, &rows, err) && row_list_replay(&rows, take, context, err);
}

static const enum statement statements[] = {
    [ROW_SUMMARY] = SQL_row_summary,     [ROW_RESULT] = SQL_row_result,
    [ROWS_ATTEMPTS] = SQL_rows_attempts, [ROWS_ARTIFACTS] = SQL_rows_artifacts,
    [ROWS_CASES] = SQL_rows_cases,       [ROWS_FINDINGS] = SQL_rows_findings,
    [ROWS_EVENTS] = SQL_rows_events,     [ROWS_NEEDS] = SQL_rows_needs,
    [ROWS_REPOS] = SQL_rows_repos,       [ROWS_CHANGED_FILES] = SQL_rows_changed_files,
};

bool store_job_rows(struct store *store, int64_t id, enum job_rows which, row_fn *take, void *context,
                    struct error *err)
{
    return db_read_rows(store, statements[which], ARGS(INT(id, id)), take, context, err);
}

bool store_job_columns(struct store *store, enum job_rows which, struct strings *out, struct error *err)
{
    OWNED(row_list) struct row_list rows = {.folder = store->tmp_folder};
    if (!row_list_read(&rows, store, statements[which], ARGS(INT(id, 0)), err))
        return false;
    strings_extend(out, (const char *const *)rows.names.items);
    return true;
}

bool store_job_spec(struct store *store, int64_t id, struct spec **spec, struct policy **policy, struct error *err)
{
    *spec = NULL;
    *policy = NULL;
    OWNED(cursor) struct cursor row = db_read(store, SQL_job_spec, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed;
    OWNED(spec) struct spec *restored = spec_restore(cursor_text(&row, "spec"), err);
    if (!restored || !(*policy = policy_restore(cursor_text(&row, "policy"), err)))
        return false;
    *spec = TAKE(restored);
    return true;
}
