/* store_backup. */
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "store/blobs/blobs.h"
#include "store/upkeep/upkeep.h"

/* One step is one read transaction, so the copy is of one moment, and writers go on meanwhile. */
static bool copy_database(struct store *store, sqlite3 *copy, struct error *err)
{
    OWNED(connection) sqlite3 *source = db_connect(store->path, SQLITE_OPEN_READONLY, err);
    if (!source)
        return false;
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");
    if (!backup)
        return db_fail(copy, err);
    int code = sqlite3_backup_step(backup, -1);
    if (sqlite3_backup_finish(backup) != SQLITE_OK)
        return db_fail(copy, err);
    OWNED_MEMORY char *new_identity = db_text(SQL_new_identity);
    return (code == SQLITE_DONE || error_set(err, "cannot copy %s: %s", store->path, sqlite3_errstr(code))) &&
           db_exec(copy, new_identity, err);
}

static bool copy_blobs(struct store *store, sqlite3 *copy, const char *folder, struct error *err)
{
    OWNED_MEMORY char *sql = db_text(SQL_large_blobs);
    OWNED(prepared) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(copy, sql, -1, &statement, NULL) != SQLITE_OK)
        return db_fail(copy, err);
    struct cursor row = db_bind(statement, ARGS(INT(inline_max, BLOB_INLINE_MAX)), err);
    while (cursor_next(&row)) {
        struct blob blob = {.size_bytes = cursor_int(&row, "size")};
        snprintf(blob.sha256.hex, sizeof(blob.sha256.hex), "%s", cursor_text(&row, "sha256"));
        if (!blob_open_file(store->blob_folder, &blob, err))
            return false;
        OWNED_FD int source = blob.fd;
        if (!blob_stage(folder, &blob, err))
            return false;
    }
    return !row.failed;
}

static bool copy_store(struct store *store, const char *path, const char *blob_folder, struct error *err)
{
    OWNED_FD int lock = blobs_lock(store, LOCK_SH, err);
    if (lock < 0 || !file_write(path, "", 0, 0600, err))
        return false;
    OWNED(connection) sqlite3 *copy = db_connect(path, SQLITE_OPEN_READWRITE, err);
    /* Closing would also empty the WAL into the file, but would not say if that failed. */
    return copy && copy_database(store, copy, err) && copy_blobs(store, copy, blob_folder, err) &&
           (sqlite3_wal_checkpoint_v2(copy, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) == SQLITE_OK ||
            db_fail(copy, err));
}

bool store_backup(struct store *store, const char *folder, struct error *err)
{
    OWNED_MEMORY char *path = path_join(folder, DATABASE_FILE);
    OWNED_MEMORY char *partial = xasprintf("%s.partial", path);
    OWNED_MEMORY char *blob_folder = path_join(folder, "blobs");
    OWNED_MEMORY char *parent = path_join(folder, "..");
    return copy_store(store, partial, blob_folder, err) && path_sync(partial, err) &&
           (rename(partial, path) == 0 || write_failed(folder, err)) && path_sync(folder, err) &&
           path_sync(parent, err);
}
