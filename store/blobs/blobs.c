#include "store/blobs/blobs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Up to this size a blob is bound whole, which is quicker than streaming it. */
#define BLOB_BOUND_MAX (64 * KIB)

bool write_failed(const char *folder, struct error *err)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return error_as(err, CODE_DISK_FULL, "the disk that holds %s is full; free some space and try again", folder);
    return error_errno(err, "cannot write in %s", folder);
}

bool path_sync(const char *path, struct error *err)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return (fd >= 0 && fsync(fd) == 0) || write_failed(path, err);
}

struct checked_stream {
    struct sha256_ctx sha256;
    sink_fn *sink;
    void *context;
};

static bool hash_and_pass(void *context, const void *data, size_t size, struct error *err)
{
    struct checked_stream *stream = context;
    return sink_to_sha256(&stream->sha256, data, size, err) && stream->sink(stream->context, data, size, err);
}

bool blob_stream_checked(const struct blob *blob, sink_fn *sink, void *context, struct error *err)
{
    struct checked_stream stream = {.sink = sink, .context = context};
    sha256_init(&stream.sha256);
    return blob_stream(blob, hash_and_pass, &stream, err) &&
           (same_text(digest_finish(&stream.sha256).hex, blob->sha256.hex) ||
            error_as(err, CODE_DAMAGED, "the content %s is damaged; restore it from a backup", blob->sha256.hex));
}

int blobs_lock(struct store *store, int operation, struct error *err)
{
    if (!make_folders(store->blob_folder, 0700, err))
        return -1;
    OWNED_FD int fd = open(store->blob_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, operation)) != 0) {
        error_errno(err, "cannot lock %s", store->blob_folder);
        return -1;
    }
    return TAKE_FD(fd);
}

bool blob_open_file(const char *folder, struct blob *blob, struct error *err)
{
    OWNED_MEMORY char *path = path_join(folder, blob->sha256.hex);
    blob->offset = 0;
    blob->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (blob->fd < 0 && errno == ENOENT)
        return error_set(err, "the stored content %s is missing; restore it from a backup", path);
    return blob->fd >= 0 || error_errno(err, "cannot open %s", path);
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

static bool fill(struct new_file *file, const struct blob *blob, struct error *err)
{
    return blob_stream(blob, write_chunk, file, err) && (fsync(file->fd) == 0 || write_failed(file->folder, err));
}

/* The file has no name until it is whole, so a crash leaves nothing. Not every file system can do that. */
static bool write_file(const char *folder, const char *path, const struct blob *blob, struct error *err)
{
    OWNED_FD int nameless = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    OWNED_MEMORY char *link = xasprintf("/proc/self/fd/%d", nameless);
    if (nameless >= 0 && file_exists(link))
        return fill(&(struct new_file){folder, nameless}, blob, err) &&
               (linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0 || errno == EEXIST ||
                write_failed(folder, err));

    OWNED_MEMORY char *partial = path_join(folder, "partial-XXXXXX");
    OWNED_FD int fd = mkostemp(partial, O_CLOEXEC);
    if (fd < 0)
        return write_failed(folder, err);
    bool ok =
        fill(&(struct new_file){folder, fd}, blob, err) && (rename(partial, path) == 0 || write_failed(folder, err));
    if (!ok)
        unlink(partial);
    return ok;
}

bool blob_stage(const char *folder, const struct blob *blob, struct error *err)
{
    if (blob->size_bytes <= BLOB_INLINE_MAX)
        return true;
    OWNED_MEMORY char *path = path_join(folder, blob->sha256.hex);
    struct stat file;
    if (stat(path, &file) == 0) {
        if (file.st_size == blob->size_bytes)
            return true;
        unlink(path); /* damaged, and we have the cure */
    }
    OWNED_MEMORY char *parent = path_join(folder, "..");
    return make_folders(folder, 0700, err) && write_file(folder, path, blob, err) && path_sync(folder, err) &&
           path_sync(parent, err);
}

bool pack_stage(struct store *store, const struct pack *pack, struct error *err)
{
    for (size_t i = 0; i < pack->part_count; i++) {
        if (!blob_stage(store->blob_folder, &pack->parts[i], err))
            return false;
    }
    return true;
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

static bool insert_streamed(struct store *store, const struct blob *blob, struct error *err)
{
    if (!db_run(store, SQL_blob_reserve, ARGS(TEXT(sha256, blob->sha256.hex), INT(size, blob->size_bytes)), err))
        return false;
    OWNED(blob_handle) sqlite3_blob *handle = NULL;
    if (sqlite3_blob_open(store->db, "main", "blob", "content", sqlite3_last_insert_rowid(store->db), 1, &handle) !=
        SQLITE_OK)
        return db_fail(store->db, err);
    return blob_stream(blob, write_inline, &(struct inline_write){store->db, handle, 0}, err);
}

static bool insert(struct store *store, const struct blob *blob, struct error *err)
{
    bool is_file = blob->size_bytes > BLOB_INLINE_MAX;
    if (!is_file && blob->size_bytes > BLOB_BOUND_MAX)
        return insert_streamed(store, blob, err);
    /* Whoever wrote the file may not have synced its name yet. */
    OWNED(buffer) struct buffer content = {0};
    if (is_file ? !path_sync(store->blob_folder, err) : !blob_stream(blob, sink_to_buffer, &content, err))
        return false;
    return db_run(store, SQL_blob_insert,
                  ARGS(TEXT(sha256, blob->sha256.hex), INT(size, blob->size_bytes),
                       BYTES(content, is_file ? NULL : buffer_text(&content), content.size)),
                  err);
}

bool blob_put(struct store *store, const struct blob *blob, int64_t *id, struct error *err)
{
    *id = 0;
    if (!blob_stage(store->blob_folder, blob, err) ||
        !db_integer(store, SQL_blob_find, ARGS(TEXT(sha256, blob->sha256.hex)), id, err))
        return false;
    if (*id)
        return true;
    if (!insert(store, blob, err))
        return false;
    *id = sqlite3_last_insert_rowid(store->db);
    return true;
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
