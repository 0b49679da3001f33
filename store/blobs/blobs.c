#include "store/blobs/blobs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/connection/permissions.h"
#include "store/connection/reserve.h"

/* Up to this size a blob is bound whole, which is quicker than streaming it. */
#define BLOB_BOUND_MAX (64 * KIB)
/* For the rows that go with a large write. */
#define ROOM_MARGIN_BYTES (512 * KIB)

bool path_sync(const char *path, struct error *err)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return (fd >= 0 && fsync(fd) == 0) || write_failed(path, err);
}

#define REMEDY "submit the same files again, which mends it, or restore the store from a backup"

bool blob_damaged(const struct blob *blob, struct error *err)
{
    return error_as(err, CODE_DAMAGED, "the stored content %s%s is damaged: it does not match its SHA-256; " REMEDY,
                    blob->size_bytes > BLOB_INLINE_MAX && !digest_is_of_pieces(&blob->sha256) ? BLOB_FOLDER "/" : "",
                    blob->sha256.hex);
}

bool blob_check_file(const struct blob *blob, struct error *err)
{
    bool matches;
    if (!blob_verify(blob, &matches, err))
        return false;
    if (matches)
        return true;
    /* This takes off BLOB_SOUND_TIME, so the next submission of this content compares the file and repairs it. */
    if (blob->path)
        utimensat(AT_FDCWD, blob->path, NULL, 0);
    else
        futimens(blob->fd, NULL);
    return blob_damaged(blob, err);
}

bool blob_read_inline(sqlite3 *db, int64_t id, const struct blob *blob, sink_fn *sink, void *context, struct error *err)
{
    OWNED(blob_handle) sqlite3_blob *handle = NULL;
    int code = sqlite3_blob_open(db, "main", "blob", "content", id, 0, &handle);
    if (code != SQLITE_OK && code != SQLITE_ERROR)
        return db_fail(db, err);
    if (code == SQLITE_ERROR || sqlite3_blob_bytes(handle) != blob->size_bytes)
        return blob_damaged(blob, err);
    char chunk[32 * 1024];
    for (int done = 0, size; done < blob->size_bytes; done += size) {
        size = (int)min64(blob->size_bytes - done, sizeof(chunk));
        if (sqlite3_blob_read(handle, chunk, size, done) != SQLITE_OK)
            return db_fail(db, err);
        if (!sink(context, chunk, (size_t)size, err))
            return false;
    }
    return true;
}

bool blob_check_inline(sqlite3 *db, int64_t id, const struct blob *blob, struct error *err)
{
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    return blob_read_inline(db, id, blob, sink_to_sha256, &sha256, err) &&
           (same_text(digest_finish(&sha256).hex, blob->sha256.hex) || blob_damaged(blob, err));
}

int blobs_lock(struct store *store, int operation, struct error *err)
{
    if (!make_folders(store->blob_folder, 0700, err))
        return -1;
    int fd = folder_lock(store->blob_folder, operation);
    if (fd < 0)
        error_errno(err, "cannot lock %s", store->blob_folder);
    return fd;
}

bool blob_open_file(const char *folder, struct blob *blob, struct error *err)
{
    OWNED_MEMORY char *path = path_join(folder, blob->sha256.hex);
    blob->offset = 0;
    blob->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (blob->fd < 0 && errno == ENOENT)
        return error_as(err, CODE_DAMAGED, "the store is damaged: %s is missing; " REMEDY, path);
    struct stat file;
    if (blob->fd < 0 || fstat(blob->fd, &file) != 0)
        error_errno(err, "cannot open %s", path);
    else if (file.st_size != blob->size_bytes)
        blob_damaged(blob, err);
    else
        return true;
    fd_cleanup(&blob->fd);
    return false;
}

struct new_file {
    const char *folder;
    int fd;
};

static bool write_chunk(void *context, const void *data, size_t size, struct error *err)
{
    const struct new_file *file = context;
    return write_all(file->fd, data, size) || write_failed(file->folder, err);
}

static void mark_intact(int fd)
{
    futimens(fd, (const struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = BLOB_SOUND_TIME}});
}

static bool fill(struct new_file *file, const struct blob *blob, struct error *err)
{
    if (!blob_stream(blob, write_chunk, file, err))
        return false;
    mark_intact(file->fd);
    return fsync(file->fd) == 0 || write_failed(file->folder, err);
}

/* The file has no name until it is whole, so a crash leaves nothing. Not every file system can do that. */
static bool write_file(const char *folder, const char *path, const struct blob *blob, gid_t readers, struct error *err)
{
    OWNED_FD int nameless = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    OWNED_MEMORY char *link = xasprintf("/proc/self/fd/%d", nameless);
    readers_admit(readers, link);
    if (nameless >= 0 && file_exists(link))
        return fill(&(struct new_file){folder, nameless}, blob, err) &&
               (linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0 || errno == EEXIST ||
                write_failed(folder, err));

    OWNED_MEMORY char *partial = path_join(folder, "partial-XXXXXX");
    OWNED_FD int fd = mkostemp(partial, O_CLOEXEC);
    if (fd < 0)
        return write_failed(folder, err);
    readers_admit(readers, partial);
    bool ok =
        fill(&(struct new_file){folder, fd}, blob, err) && (rename(partial, path) == 0 || write_failed(folder, err));
    if (!ok)
        unlink(partial);
    return ok;
}

bool blob_write_file(const char *home, const struct blob *blob, struct error *err)
{
    OWNED_MEMORY char *folder = path_join(home, BLOB_FOLDER);
    OWNED_MEMORY char *path = path_join(folder, blob->sha256.hex);
    if (!make_folders(folder, 0700, err) || !write_file(folder, path, blob, readers_of(home), err))
        return false;
    readers_admit_to_blobs(home);
    return path_sync(folder, err) && path_sync(home, err);
}

/* Writes the blob's file unless it is there. Comparing is slow, so a caller in a transaction checks only the size. */
static bool ensure_file(const struct store *store, const struct blob *blob, bool compare, struct error *err)
{
    OWNED_MEMORY char *path = path_join(store->blob_folder, blob->sha256.hex);
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file, source;
    bool fits = fd >= 0 && fstat(fd, &file) == 0 && file.st_size == blob->size_bytes;
    bool is_source = fits && fstat(blob->fd, &source) == 0 && same_inode(&source, &file);
    if (fits && (!compare || is_source))
        return true;
    if (fits && blob_stream(blob, sink_compare_fd, &fd, err)) {
        mark_intact(fd);
        return true;
    }
    if (fd >= 0)
        unlink(path);
    fd_cleanup(&fd);
    return blob_write_file(store->home, blob, err);
}

bool blob_stage(struct staging *staging, const struct blob *blob, struct error *err)
{
    if (blob->size_bytes <= BLOB_INLINE_MAX || json_object_get(staging->done, blob->sha256.hex))
        return true;
    if (!staging->done)
        staging->done = json_object();
    json_object_set_new_nocheck(staging->done, blob->sha256.hex, json_true());
    for (size_t i = 0; i < blob->piece_count; i++) {
        if (!blob_stage(staging, &blob->pieces[i], err))
            return false;
    }
    return blob->piece_count || ensure_file(staging->store, blob, true, err);
}

bool pack_stage(struct staging *staging, const struct pack *pack, struct error *err)
{
    for (size_t i = 0; i < pack->part_count; i++) {
        if (!blob_stage(staging, &pack->parts[i], err))
            return false;
    }
    return true;
}

void staging_cleanup(struct staging *staging)
{
    json_decref(TAKE(staging->done));
}

int64_t blob_room_bytes(const struct store *store, const struct blob *blob)
{
    int64_t pieces_bytes = 0;
    for (size_t i = 0; i < blob->piece_count; i++)
        pieces_bytes += blob_room_bytes(store, &blob->pieces[i]);
    if (blob->piece_count)
        return pieces_bytes;
    if (blob->size_bytes <= BLOB_INLINE_MAX)
        return 2 * blob->size_bytes;
    OWNED_MEMORY char *path = path_join(store->blob_folder, blob->sha256.hex);
    return file_exists(path) ? 0 : blob->size_bytes;
}

bool room_check(const struct store *store, int64_t size_bytes, struct error *err)
{
    int64_t free_bytes = size_bytes > MIB ? store_free_bytes(store->home) : INT64_MAX;
    return size_bytes + ROOM_MARGIN_BYTES <= free_bytes ||
           error_as(err, CODE_DISK_FULL, "the disk that holds %s is full: storing takes %s, and %s is free",
                    store->home, size_text(size_bytes + ROOM_MARGIN_BYTES).text, size_text(free_bytes).text);
}

struct inline_write {
    sqlite3 *db;
    sqlite3_blob *handle;
    int offset;
};

static bool write_inline(void *context, const void *data, size_t size, struct error *err)
{
    struct inline_write *write = context;
    if (sqlite3_blob_write(write->handle, data, (int)size, write->offset) != SQLITE_OK)
        return db_fail(write->db, err);
    write->offset += (int)size;
    return true;
}

static bool insert_streamed(struct store *store, int64_t id, const struct blob *blob, struct error *err)
{
    if (!db_run(store, SQL_blob_reserve,
                ARGS(INT_IF(id, id, id), TEXT(sha256, blob->sha256.hex), INT(size, blob->size_bytes)), err))
        return false;
    OWNED(blob_handle) sqlite3_blob *handle = NULL;
    if (sqlite3_blob_open(store->db, "main", "blob", "content", sqlite3_last_insert_rowid(store->db), 1, &handle) !=
        SQLITE_OK)
        return db_fail(store->db, err);
    return blob_stream(blob, write_inline, &(struct inline_write){store->db, handle, 0}, err);
}

/* `id` is that of a damaged row to replace, or 0. */
static bool insert(struct store *store, int64_t id, const struct blob *blob, struct error *err)
{
    const bool is_inline = !blob->piece_count && blob->size_bytes <= BLOB_INLINE_MAX;
    if (is_inline && blob->size_bytes > BLOB_BOUND_MAX)
        return insert_streamed(store, id, blob, err);
    OWNED(buffer) struct buffer content = {0};
    if (is_inline && !blob_stream(blob, sink_to_buffer, &content, err))
        return false;
    /* The process that wrote the file may not have synced its name yet. */
    if (!is_inline && !blob->piece_count && !path_sync(store->blob_folder, err))
        return false;
    return db_run(store, SQL_blob_insert,
                  ARGS(INT_IF(id, id, id), TEXT(sha256, blob->sha256.hex), INT(size, blob->size_bytes),
                       BYTES(content, is_inline ? buffer_text(&content) : NULL, content.size)),
                  err);
}

/* Sets *id if the digest has a row, and *intact if that holds what it should. */
static bool find_row(struct store *store, const struct blob *blob, int64_t *id, bool *intact, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_blob_find, ARGS(TEXT(sha256, blob->sha256.hex)), err);
    if (!cursor_next(&row))
        return !row.failed;
    *id = cursor_int(&row, "id");
    if (cursor_int(&row, "size") != blob->size_bytes)
        return true;
    *intact = blob->piece_count || blob->size_bytes > BLOB_INLINE_MAX || blob_check_inline(store->db, *id, blob, err);
    return *intact || err->code == CODE_DAMAGED;
}

static bool put_pieces(struct store *store, const struct blob *blob, int64_t id, struct error *err)
{
    for (size_t i = 0; i < blob->piece_count; i++) {
        int64_t piece_id;
        if (!blob_put(store, &blob->pieces[i], &piece_id, err) ||
            !db_run(store, SQL_piece_put, ARGS(INT(blob_id, id), INT(position, i), INT(piece_id, piece_id)), err))
            return false;
    }
    return true;
}

bool blob_put(struct store *store, const struct blob *blob, int64_t *id, struct error *err)
{
    enum { REMEMBERED_MAX = 10000 };
    *id = json_integer_at(store->checked_blobs, blob->sha256.hex, 0);
    if (*id)
        return true;
    const bool is_file = !blob->piece_count && blob->size_bytes > BLOB_INLINE_MAX;
    bool intact = false;
    if ((is_file && !ensure_file(store, blob, false, err)) || !find_row(store, blob, id, &intact, err))
        return false;
    if (!intact) {
        if (!insert(store, *id, blob, err))
            return false;
        *id = sqlite3_last_insert_rowid(store->db);
    }
    if (json_object_size(store->checked_blobs) >= REMEMBERED_MAX)
        json_object_clear(store->checked_blobs);
    json_object_set_new_nocheck(store->checked_blobs, blob->sha256.hex, json_integer(*id));
    return put_pieces(store, blob, *id, err);
}

bool pack_put(struct store *store, int64_t job_id, const struct pack *pack, struct error *err)
{
    for (size_t i = 0; i < pack->part_count; i++) {
        int64_t blob_id;
        if (!blob_put(store, &pack->parts[i], &blob_id, err) ||
            !db_run(store, SQL_part_insert, ARGS(INT(job_id, job_id), INT(position, i), INT(blob_id, blob_id)), err))
            return false;
    }
    return true;
}
