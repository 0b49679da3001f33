#include "store/results/query.h"

#include <string.h>
#include <strings.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "store/connection/read_only.h"
#include "store/connection/row_list.h"

#define PUBLIC_VIEWS                                                                                           \
    "results, runs, needs, attempts, artifacts, cases, findings, service_calls, processes, accesses, events, " \
    "states, setups, job_setups and schedules"
/* All rows are kept before any is given, so an endless query must end somewhere. */
#define RESULT_BYTES_MAX (4 * GIB)

void query_result_cleanup(struct query_result *result)
{
    strings_cleanup(&result->columns);
}

static bool is_among(const char *word, const char *const *words)
{
    while (*words && strcasecmp(word, *words) != 0)
        words++;
    return *words != NULL;
}

static bool pragma_only_reads(const char *name, const char *value)
{
    static const char *const reports[] = {
        "table_info",      "table_xinfo", "table_list",    "index_list",      "index_info",
        "integrity_check", "quick_check", "function_list", "compile_options", NULL};
    static const char *const settings[] = {"application_id", "user_version", "page_count",  "page_size",
                                           "freelist_count", "journal_mode", "auto_vacuum", NULL};
    return is_among(name, reports) || (!value && is_among(name, settings));
}

/* The connection is read-only too, but that covers neither other files nor the settings. A table-valued function
 * "updates" the schema table when it is first used. */
static int allow_reading(void *unused, int action, const char *name, const char *detail, const char *database,
                         const char *view)
{
    (void)unused, (void)database, (void)view;
    switch (action) {
    case SQLITE_SELECT:
    case SQLITE_READ:
    case SQLITE_RECURSIVE:
        return SQLITE_OK;
    case SQLITE_FUNCTION:
        return is_among(detail, (const char *const[]){"load_extension", "fts3_tokenizer", NULL}) ? SQLITE_DENY
                                                                                                 : SQLITE_OK;
    case SQLITE_UPDATE:
        return same_text(name, "sqlite_master") ? SQLITE_OK : SQLITE_DENY;
    case SQLITE_PRAGMA:
        return pragma_only_reads(name, detail) ? SQLITE_OK : SQLITE_DENY;
    default:
        return SQLITE_DENY;
    }
}

/* SQLite's built-in tables exist in every database, and describe all of it. Only the schema says nothing of its rows.
 */
static int allow_views(void *context, int action, const char *name, const char *detail, const char *database,
                       const char *view)
{
    const struct query *query = context;
    const bool reads = action == SQLITE_READ;
    const bool reads_schema = action == SQLITE_PRAGMA || (reads && strncasecmp(name, "pragma_", 7) == 0) ||
                              (reads && is_among(name, (const char *const[]){"sqlite_master", "sqlite_schema", NULL}));
    const bool reads_built_in = reads && (strncasecmp(name, "sqlite_", 7) == 0 || strcasecmp(name, "dbstat") == 0);
    if (reads_schema ? query->scope != NULL : reads_built_in)
        return SQLITE_DENY;
    return allow_reading(NULL, action, name, detail, database, view);
}

static bool refuse_writing(struct error *err)
{
    return error_invalid(err,
                         "a query is read-only: it may not change the store or its settings, or open another file");
}

static bool explain(sqlite3 *db, const struct query *query, struct error *err)
{
    const char *message = sqlite3_errmsg(db);
    /* A connection that has yet to read the schema reports any failure to compile as SQLITE_SCHEMA. */
    int code = sqlite3_errcode(db);
    if (code == SQLITE_SCHEMA)
        code = starts_with(message, "not authorized") ? SQLITE_AUTH : SQLITE_ERROR;
    switch (code) {
    case SQLITE_INTERRUPT:
        return error_invalid(err, "the query ran for more than %s; narrow it", duration_text(query->timeout_ms).text);
    case SQLITE_AUTH:
    case SQLITE_READONLY:
        if (query->private_tables && !query->scope)
            return refuse_writing(err);
        return error_invalid(err, "a query is read-only, and may read only " PUBLIC_VIEWS);
    case SQLITE_NOMEM:
        if (!query->max_heap_bytes)
            return db_fail(db, err);
        return error_invalid(err, "the query needs more than %s of memory; narrow it",
                             size_text(query->max_heap_bytes).text);
    case SQLITE_TOOBIG:
        return error_invalid(err, "a value is too large to return; select length() or substr() of it");
    case SQLITE_ERROR:
    case SQLITE_MISMATCH:
        if (starts_with(message, "cannot modify"))
            return refuse_writing(err);
        if (starts_with(message, "no such column"))
            return error_invalid(
                err,
                "SQL: %s; `SELECT * FROM results LIMIT 1` shows a view's columns, and text goes in 'single quotes'",
                message);
        return error_invalid(
            err, "SQL: %s%s", message,
            starts_with(message, "no such table") ? "; a query is read-only, and the views are " PUBLIC_VIEWS : "");
    default:
        return db_fail(db, err);
    }
}

static bool prepare_one(sqlite3 *db, const struct query *query, sqlite3_stmt **statement, struct error *err)
{
    const char *rest;
    if (sqlite3_prepare_v2(db, query->sql, -1, statement, &rest) != SQLITE_OK)
        return explain(db, query, err);
    if (!*statement)
        return error_invalid(err, "the query is empty; try SELECT id, name, status FROM results");
    if (!sqlite3_stmt_readonly(*statement))
        return refuse_writing(err);
    OWNED(prepared) sqlite3_stmt *second = NULL;
    return (sqlite3_prepare_v2(db, rest, -1, &second, NULL) == SQLITE_OK && !second) ||
           error_invalid(err, "a query is one statement, but more follows: %.60s", rest);
}

static void give_scope(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count, (void)values;
    const char *scope = sqlite3_user_data(context);
    sqlite3_result_text(context, *scope ? scope : NULL, -1, SQLITE_STATIC);
}

/* An authorizer cannot tell a view's own reads from those of a WITH clause that has the view's name. So the query is
 * first compiled in an empty database that has nothing but stand-ins for the views that it may read. */
static bool check_reads_only_views(sqlite3 *real, const struct query *query, struct error *err)
{
    OWNED_MEMORY char *sql = db_text(query->scope ? SQL_scoped_stand_ins : SQL_public_stand_ins);
    OWNED(prepared) sqlite3_stmt *script = NULL;
    if (sqlite3_prepare_v2(real, sql, -1, &script, NULL) != SQLITE_OK || sqlite3_step(script) != SQLITE_ROW)
        return db_fail(real, err);
    OWNED(connection) sqlite3 *empty = db_connect(":memory:", SQLITE_OPEN_READWRITE, err);
    if (!empty || !db_exec(empty, (const char *)sqlite3_column_text(script, 0), err) ||
        !db_exec_named(empty, SQL_load_json_tables, err))
        return false;
    sqlite3_set_authorizer(empty, allow_views, (void *)query);
    OWNED(prepared) sqlite3_stmt *statement = NULL;
    return prepare_one(empty, query, &statement, err);
}

static bool confine(sqlite3 *db, const struct query *query, struct error *err)
{
    if (!query->scope)
        return query->private_tables || check_reads_only_views(db, query, err);
    if (sqlite3_create_function(db, "query_scope", 0, SQLITE_UTF8 | SQLITE_DETERMINISTIC, (void *)query->scope,
                                give_scope, NULL, NULL) != SQLITE_OK)
        return db_fail(db, err);
    return db_exec_named(db, SQL_scoped_views, err) && check_reads_only_views(db, query, err);
}

static int is_past(void *deadline_ms)
{
    return clock_steady_ms() > *(const int64_t *)deadline_ms;
}

static bool collect(struct store *store, const struct query *query, struct row_list *rows, bool *truncated,
                    struct error *err)
{
    int64_t deadline_ms = clock_steady_ms() + query->timeout_ms;
    OWNED(connection) sqlite3 *db = read_only_connect(store, err);
    if (!db || !confine(db, query, err) || !db_exec_named(db, SQL_query_settings, err))
        return false;
    sqlite3_set_authorizer(db, allow_reading, NULL);
    if (query->timeout_ms)
        sqlite3_progress_handler(db, 100, is_past, &deadline_ms);
    /* The views must still be able to read the largest stored value. */
    if (query->max_bytes)
        sqlite3_limit(db, SQLITE_LIMIT_LENGTH, (int)min64(max64(query->max_bytes, 64 * MIB), INT32_MAX));

    OWNED(prepared) sqlite3_stmt *statement = NULL;
    if (!prepare_one(db, query, &statement, err))
        return false;
    struct cursor cursor = db_bind(statement, NULL, err);
    if (row_list_fill(rows, &cursor, query->max_rows ? query->max_rows : SIZE_MAX,
                      query->max_bytes ? query->max_bytes : RESULT_BYTES_MAX, err))
        *truncated = sqlite3_stmt_busy(statement) && cursor_next(&cursor);
    else if (!cursor.failed)
        return false;
    if (cursor.failed)
        return explain(db, query, err);
    return !*truncated || query->max_bytes || rows->count == query->max_rows ||
           error_invalid(err, "the result is larger than the limit of %s; add a LIMIT, or use the sqlite3 shell",
                         size_text(RESULT_BYTES_MAX).text);
}

bool store_query(struct store *store, const struct query *query, row_fn *take, void *context,
                 struct query_result *result, struct error *err)
{
    OWNED(row_list) struct row_list rows = {.folder = store->tmp_folder};
    if (query->max_heap_bytes && !sqlite3_memory_used())
        return error_set(err, "this process cannot limit a query's memory, as SQLite does not count it");
    if (query->max_heap_bytes)
        sqlite3_hard_heap_limit64(query->max_heap_bytes);
    bool collected = collect(store, query, &rows, &result->truncated, err);
    if (query->max_heap_bytes) {
        sqlite3_hard_heap_limit64(0);
        sqlite3_soft_heap_limit64(0); /* the hard limit had lowered it */
    }
    if (!collected)
        return false;
    strings_extend(&result->columns, (const char *const *)rows.names.items);
    return row_list_replay(&rows, take, context, err);
}
