/* A backup copies the database in one read transaction, and then checks and copies each blob that the copy names. */
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "store/blobs/blobs.h"
#include "store/connection/permissions.h"
#include "store/connection/read_only.h"
#include "store/upkeep/upkeep.h"

/* A backup that held damaged content could not be told from a good one until it was needed. */
static bool copy_blob(struct store *store, sqlite3 *copy, const struct cursor *row, const char *folder,
                      struct error *err)
{
    struct blob blob = {.size_bytes = cursor_int(row, "size"), .sha256 = cursor_digest(row, "sha256")};
    if (digest_is_of_pieces(&blob.sha256))
        return true;
    if (blob.size_bytes <= BLOB_INLINE_MAX)
        return blob_check_inline(copy, cursor_int(row, "id"), &blob, err);
    if (!blob_open_file(store->blob_folder, &blob, err))
        return false;
    OWNED_FD int source = blob.fd;
    return blob_check_file(&blob, err) && blob_write_file(folder, &blob, err);
}

static bool copy_blobs(struct store *store, sqlite3 *copy, const char *folder, struct error *err)
{
    OWNED_MEMORY char *sql = db_text(SQL_all_blobs);
    OWNED(prepared) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(copy, sql, -1, &statement, NULL) != SQLITE_OK)
        return db_fail(copy, err);
    struct cursor row = db_bind(statement, NULL, err);
    while (cursor_next(&row)) {
        if (!copy_blob(store, copy, &row, folder, err))
            return false;
    }
    return !row.failed;
}

static bool copy_store(struct store *store, const char *path, const char *folder, struct error *err)
{
    OWNED_FD int lock = blobs_lock(store, LOCK_SH, err);
    if (lock < 0 || !file_write(path, "", 0, 0600, err))
        return false;
    OWNED(connection) sqlite3 *source = read_only_connect(store, err);
    if (!source)
        return false;
    OWNED(connection) sqlite3 *copy = db_connect(path, SQLITE_OPEN_READWRITE, err);
    if (!copy || !db_copy(source, copy, err) || !db_exec_named(copy, SQL_new_identity, err) ||
        !db_exec_named(copy, SQL_use_one_file, err))
        return false;
    return copy_blobs(store, copy, folder, err);
}

bool store_backup(struct store *store, const char *folder, struct error *err)
{
    OWNED_MEMORY char *path = path_join(folder, DATABASE_FILE);
    OWNED_MEMORY char *partial = xasprintf("%s.partial", path);
    OWNED_MEMORY char *parent = path_join(folder, "..");
    if (!copy_store(store, partial, folder, err) || !path_sync(partial, err))
        return false;
    if (rename(partial, path) != 0)
        return write_failed(folder, err);
    gid_t readers = readers_of(store->home);
    readers_admit(readers, folder);
    readers_admit(readers, path);
    readers_admit_to_blobs(folder);
    return path_sync(folder, err) && path_sync(parent, err);
}
