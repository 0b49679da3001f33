#include "store/connection/db.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "jobs/base/thread.h"

#define X(name, file) extern const char embedded_##file[]; /* NOLINT(readability-redundant-declaration) */
STATEMENTS(X)
#undef X

static const struct {
    const char *heading;
    const char *file;
} sources[] = {
#define X(name, file) {"-- name: " #name "\n", embedded_##file},
    STATEMENTS(X)
#undef X
};

/* Most locks are held for one fsync, so the first pauses are short. */
static int wait_for_lock(void *unused, int tries)
{
    (void)unused;
    usleep((useconds_t)(100 * min64(tries + INT64_C(1), 100)));
    return 1;
}

sqlite3 *db_connect(const char *path, int flags, struct error *err)
{
    OWNED(connection) sqlite3 *db = NULL;
    if (sqlite3_open_v2(path, &db, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK) {
        int cause = sqlite3_system_errno(db);
        error_format(err, cause == ENOSPC || cause == EDQUOT ? ERROR_TRANSIENT : ERROR_SYSTEM, 0, "cannot open %s: %s",
                     path, cause ? strerror(cause) : sqlite3_errmsg(db));
        return NULL;
    }
    sqlite3_busy_handler(db, wait_for_lock, NULL);
    return TAKE(db);
}

/* SQLite reports some writes to a full disk as other failures. */
static bool disk_is_full(sqlite3 *db, const char *path)
{
    int code = sqlite3_errcode(db), cause = sqlite3_system_errno(db);
    struct statvfs disk;
    if (code != SQLITE_IOERR && code != SQLITE_CANTOPEN)
        return code == SQLITE_FULL;
    return cause == ENOSPC || cause == EDQUOT || (statvfs(path, &disk) == 0 && disk.f_blocks && !disk.f_bavail);
}

struct digest db_file_stamp(const char *path)
{
    OWNED(buffer) struct buffer stamp = {0};
    file_append_stamp(&stamp, path);
    return digest_of(stamp.data, stamp.size);
}

/* True if this connection reads without locks, and a writer has changed the file since it was opened. */
static bool changed_under_reader(sqlite3 *db)
{
    const char *path = sqlite3_db_filename(db, "main"), *stamp = sqlite3_uri_parameter(path, "stamp");
    return stamp && !same_text(stamp, db_file_stamp(path).hex);
}

bool db_fail(sqlite3 *db, struct error *err)
{
    const char *path = sqlite3_db_filename(db, "main");
    if (changed_under_reader(db))
        return error_transient(err, "%s changed while it was read; try again", path);
    if (disk_is_full(db, path))
        return error_as(err, CODE_DISK_FULL,
                        "the disk that holds %s is full; free some space (`sandbatch gc` can) and try again", path);
    switch (sqlite3_errcode(db)) {
    case SQLITE_IOERR:
    case SQLITE_PROTOCOL:
    case SQLITE_NOMEM:
        return error_transient(err, "cannot read or write %s: %s", path,
                               sqlite3_system_errno(db) ? strerror(sqlite3_system_errno(db)) : sqlite3_errmsg(db));
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return error_as(err, CODE_DAMAGED,
                        "%s is damaged (%s); restore a copy that `sandbatch backup` made, or move its folder away to "
                        "start afresh",
                        path, sqlite3_errmsg(db));
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        return error_set(
            err, "cannot write to %s (%s); check the owner and mode of it, its -wal and -shm files and its folder",
            path, sqlite3_errmsg(db));
    default:
        return error_set(err, "%s: %s", path, sqlite3_errmsg(db));
    }
}

bool db_exec(sqlite3 *db, const char *sql, struct error *err)
{
    /* SQLite skips the busy handler where waiting could deadlock, as when two connections turn on WAL at once. */
    for (int tries = 0;; tries += tries < 100) {
        int code = sqlite3_exec(db, sql, NULL, NULL, NULL);
        if (code != SQLITE_BUSY)
            return code == SQLITE_OK || db_fail(db, err);
        wait_for_lock(NULL, tries);
    }
}

char *db_text(enum statement statement)
{
    const char *start = strstr(sources[statement].file, sources[statement].heading);
    const char *end = strstr(start, "\n-- name: ");
    return xstrndup(start, end ? (size_t)(end - start) : strlen(start));
}

bool db_exec_named(sqlite3 *db, enum statement script, struct error *err)
{
    OWNED_MEMORY char *sql = db_text(script);
    return db_exec(db, sql, err);
}

bool db_copy(sqlite3 *source, sqlite3 *copy, struct error *err)
{
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");
    if (!backup)
        return db_fail(copy, err);
    int code = sqlite3_backup_step(backup, -1); /* one step is one read transaction */
    if (sqlite3_backup_finish(backup) != SQLITE_OK)
        return db_fail(copy, err);
    if (changed_under_reader(source))
        return db_fail(source, err);
    return code == SQLITE_DONE ||
           error_set(err, "cannot copy %s: %s", sqlite3_db_filename(source, "main"), sqlite3_errstr(code));
}

static bool txn_begin(struct store *store, struct txn *txn, enum statement begin, struct error *err)
{
    pthread_mutex_lock(&store->mutex);
    txn->store = store;
    if (store->depth++ > 0)
        return true;
    store->wakeups = 0;
    json_object_clear(store->checked_blobs);
    bool ok = db_run(store, begin, NULL, err);
    store->now_ms = clock_now_ms();
    return ok;
}

bool txn_read(struct store *store, struct txn *txn, struct error *err)
{
    return txn_begin(store, txn, SQL_begin_read, err);
}

bool txn_write(struct store *store, struct txn *txn, struct error *err)
{
    return txn_begin(store, txn, SQL_begin_write, err);
}

bool txn_commit(struct txn *txn, struct error *err)
{
    struct store *store = txn->store;
    bool outermost = store->depth == 1;
    if (outermost && !db_run(store, SQL_commit, NULL, err))
        return false;
    unsigned wakeups = outermost ? store->wakeups : 0;
    txn_cleanup(txn);
    if (wakeups & (1U << WAKE_RESULT))
        wakeup_send(store->home, WAKE_RESULT);
    if (wakeups & (1U << WAKE_WORK))
        wakeup_send(store->home, WAKE_WORK);
    return true;
}

void txn_cleanup(struct txn *txn)
{
    struct store *store = TAKE(txn->store);
    if (!store)
        return;
    if (--store->depth == 0 && !sqlite3_get_autocommit(store->db))
        (void)!db_run(store, SQL_rollback, NULL, IGNORED_ERROR); /* if it fails, the next BEGIN says so */
    pthread_mutex_unlock(&store->mutex);
}

bool txn_is_open(struct store *store)
{
    LOCKED(&store->mutex);
    return store->depth > 0;
}

void txn_wake(struct store *store, enum wakeup_kind kind)
{
    store->wakeups |= 1U << kind;
}

static int bind_text(sqlite3_stmt *statement, int index, const char *text)
{
    size_t size = strlen(text);
    if (text_is_valid(text, size))
        return sqlite3_bind_text64(statement, index, text, size, SQLITE_STATIC, SQLITE_UTF8);
    struct buffer valid = {0};
    text_append_valid(&valid, text, size);
    return sqlite3_bind_text64(statement, index, valid.data, valid.size, free, SQLITE_UTF8);
}

/* Arguments mostly come in the statement's order, and a search by name compares with every parameter before it. */
static int parameter_index(sqlite3_stmt *statement, const char *name, int guess)
{
    return same_text(sqlite3_bind_parameter_name(statement, guess), name)
               ? guess
               : sqlite3_bind_parameter_index(statement, name);
}

static int bind_arg(sqlite3_stmt *statement, int index, const struct arg *arg)
{
    if (arg->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(statement, index, arg->integer);
    if (!arg->data)
        return SQLITE_OK;
    if (arg->type == SQLITE_TEXT)
        return bind_text(statement, index, arg->data);
    return sqlite3_bind_blob64(statement, index, arg->data, (sqlite3_uint64)arg->integer, SQLITE_STATIC);
}

struct cursor db_bind(sqlite3_stmt *statement, const struct arg *args, struct error *err)
{
    struct cursor cursor = {.statement = statement, .err = err};
    int index = 0;
    for (const struct arg *arg = args; arg && arg->name && !cursor.failed; arg++) {
        index = parameter_index(statement, arg->name, index + 1);
        if (bind_arg(statement, index, arg) != SQLITE_OK) {
            db_fail(sqlite3_db_handle(statement), err);
            error_prefix(err, "storing %s", arg->name + 1);
            cursor.failed = true;
        }
    }
    return cursor;
}

struct cursor db_query(struct store *store, enum statement statement, const struct arg *args, struct error *err)
{
    sqlite3_stmt **prepared = &store->prepared[statement];
    if (!*prepared) {
        OWNED_MEMORY char *sql = db_text(statement);
        if (sqlite3_prepare_v3(store->db, sql, -1, SQLITE_PREPARE_PERSISTENT, prepared, NULL) != SQLITE_OK)
            return (struct cursor){.failed = !db_fail(store->db, err)};
    }
    assert(!sqlite3_stmt_busy(*prepared));
    return db_bind(*prepared, args, err);
}

struct cursor db_read(struct store *store, enum statement statement, const struct arg *args, struct error *err)
{
    struct txn txn = {0};
    struct cursor cursor = {.failed = true};
    if (txn_read(store, &txn, err))
        cursor = db_query(store, statement, args, err);
    cursor.txn = txn;
    return cursor;
}

bool cursor_next(struct cursor *cursor)
{
    if (cursor->failed)
        return false;
    sqlite3 *db = sqlite3_db_handle(cursor->statement);
    int code = sqlite3_step(cursor->statement);
    if ((code != SQLITE_ROW && code != SQLITE_DONE) || changed_under_reader(db))
        cursor->failed = !db_fail(db, cursor->err);
    return code == SQLITE_ROW && !cursor->failed;
}

static int column_index(const struct cursor *cursor, const char *column)
{
    for (int i = 0; i < sqlite3_column_count(cursor->statement); i++) {
        if (same_text(sqlite3_column_name(cursor->statement, i), column))
            return i;
    }
    abort(); /* the C and the SQL disagree */
}

int64_t cursor_int(const struct cursor *cursor, const char *column)
{
    return cursor_int_or(cursor, column, 0);
}

int64_t cursor_int_or(const struct cursor *cursor, const char *column, int64_t if_null)
{
    int index = column_index(cursor, column);
    return sqlite3_column_type(cursor->statement, index) == SQLITE_NULL
               ? if_null
               : sqlite3_column_int64(cursor->statement, index);
}

const char *cursor_text(const struct cursor *cursor, const char *column)
{
    return (const char *)sqlite3_column_text(cursor->statement, column_index(cursor, column));
}

struct digest cursor_digest(const struct cursor *cursor, const char *column)
{
    struct digest digest = {0};
    snprintf(digest.hex, sizeof(digest.hex), "%s", cursor_text(cursor, column));
    return digest;
}

struct pack cursor_pack(const struct cursor *cursor)
{
    return (struct pack){.sha256 = cursor_digest(cursor, "pack_sha256"),
                         .footprint_bytes = cursor_int(cursor, "pack_footprint_bytes"),
                         .file_count = cursor_int(cursor, "pack_file_count")};
}

void cursor_append(const struct cursor *cursor, const char *column, struct buffer *out)
{
    int index = column_index(cursor, column);
    const void *data = sqlite3_column_blob(cursor->statement, index);
    if (data)
        buffer_append(out, data, (size_t)sqlite3_column_bytes(cursor->statement, index));
}

void cursor_cleanup(struct cursor *cursor)
{
    sqlite3_stmt *statement = TAKE(cursor->statement);
    if (statement) {
        sqlite3_reset(statement);
        sqlite3_clear_bindings(statement);
    }
    txn_cleanup(&cursor->txn);
}

bool db_run(struct store *store, enum statement statement, const struct arg *args, struct error *err)
{
    OWNED(cursor) struct cursor cursor = db_query(store, statement, args, err);
    while (cursor_next(&cursor))
        continue;
    return !cursor.failed;
}

bool db_integer(struct store *store, enum statement statement, const struct arg *args, int64_t *value,
                struct error *err)
{
    OWNED(cursor) struct cursor cursor = db_query(store, statement, args, err);
    if (cursor_next(&cursor) && sqlite3_column_type(cursor.statement, 0) != SQLITE_NULL)
        *value = sqlite3_column_int64(cursor.statement, 0);
    return !cursor.failed;
}

bool db_ids(struct store *store, enum statement statement, const struct arg *args, struct ids *out, struct error *err)
{
    OWNED(cursor) struct cursor cursor = db_query(store, statement, args, err);
    while (cursor_next(&cursor))
        ids_add(out, sqlite3_column_int64(cursor.statement, 0));
    return !cursor.failed;
}

bool db_write(struct store *store, enum statement statement, const struct arg *args, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    return txn_write(store, &txn, err) && db_run(store, statement, args, err) && txn_commit(&txn, err);
}

bool db_read_integer(struct store *store, enum statement statement, const struct arg *args, int64_t *value,
                     struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    return txn_read(store, &txn, err) && db_integer(store, statement, args, value, err);
}

bool db_read_ids(struct store *store, enum statement statement, const struct arg *args, struct ids *out,
                 struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    return txn_read(store, &txn, err) && db_ids(store, statement, args, out, err);
}

bool db_read_strings(struct store *store, enum statement statement, const struct arg *args, struct strings *out,
                     struct error *err)
{
    OWNED(cursor) struct cursor cursor = db_read(store, statement, args, err);
    while (cursor_next(&cursor))
        strings_add(out, (const char *)sqlite3_column_text(cursor.statement, 0));
    return !cursor.failed;
}
