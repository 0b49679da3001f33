#include "jobs/packing/tar.h"

#include <locale.h>
#include <stdlib.h>

#include "jobs/base/exact_tar.h"

enum {
    OWNER_ID = 1000,
    BATCH_BYTES = 64 * 1024,
    STAGE_BYTES = 1 << 20,
    /* 2000-01-01. Zip cannot hold a time before 1980, and a job may well zip its inputs. */
    FIXED_TIME = 946684800,
};

struct tar {
    char *tmp_folder;
    struct spool *spool;
    struct archive *archive; /* made for the first member */
    locale_t utf8;
    struct sha256_ctx *whole;
    struct buffer batch; /* tar bytes on their way to the spool */
    struct error *err;   /* for the write callback, during a call into libarchive */
    bool spool_failed;
    int64_t dropped_bytes; /* how many of the next bytes stand for content that is stored already */
    struct blob last_piece;
    struct buffer staged; /* the end of the staged content */
    int overflow_fd;      /* its start, when it is large */
    int64_t overflow_bytes;
};

struct tar *tar_new(const char *tmp_folder)
{
    struct tar *tar = xcalloc(1, sizeof(*tar));
    tar->tmp_folder = xstrdup(tmp_folder);
    tar->spool = spool_new(tmp_folder);
    tar->overflow_fd = -1;
    return tar;
}

const char *tar_tmp_folder(const struct tar *tar)
{
    return tar->tmp_folder;
}

void tar_begin(struct tar *tar, struct sha256_ctx *whole)
{
    tar->whole = whole;
}

bool tar_flush(struct tar *tar, struct error *err)
{
    size_t size = tar->batch.size;
    tar->spool_failed = size && !(spool_write(tar->spool, tar->batch.data, size, err) &&
                                  sink_to_sha256(tar->whole, tar->batch.data, size, err));
    buffer_resize(&tar->batch, 0);
    return !tar->spool_failed;
}

static la_ssize_t take_output(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct tar *tar = context;
    if (!tar->err) /* the end marker, which no part holds */
        return (la_ssize_t)size;
    size_t dropped = (size_t)min64(tar->dropped_bytes, (int64_t)size);
    tar->dropped_bytes -= (int64_t)dropped;
    buffer_append(&tar->batch, (const char *)data + dropped, size - dropped);
    if (tar->batch.size >= BATCH_BYTES && !tar_flush(tar, tar->err))
        return -1;
    return (la_ssize_t)size;
}

static bool check(struct tar *tar, bool succeeded, struct error *err)
{
    if (succeeded || tar->spool_failed)
        return succeeded;
    const char *cause = archive_error_string(tar->archive);
    return error_set(err, "cannot write the pack: %s", cause ? cause : "libarchive failed");
}

static bool open_archive(struct tar *tar, struct error *err)
{
    /* libarchive takes names to be in the locale's encoding. Ours are UTF-8, whatever the user's locale. */
    tar->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!tar->utf8)
        return error_errno(err, "cannot load the C.UTF-8 locale, which the C library's package provides");
    tar->archive = archive_write_new();
    return check(tar,
                 archive_write_set_format_pax_restricted(tar->archive) == ARCHIVE_OK &&
                     archive_write_set_bytes_per_block(tar->archive, 0) == ARCHIVE_OK &&
                     archive_write_open(tar->archive, tar, NULL, take_output, NULL) == ARCHIVE_OK,
                 err);
}

static bool write_header(struct tar *tar, const char *path, mode_t mode, int64_t size, const char *link,
                         struct error *err)
{
    tar->err = err;
    if (!tar->archive && !open_archive(tar, err))
        return false;
    locale_t before = uselocale(tar->utf8);
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, path);
    archive_entry_copy_symlink(entry, link);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_size(entry, size);
    archive_entry_set_uid(entry, OWNER_ID);
    archive_entry_set_gid(entry, OWNER_ID);
    archive_entry_set_mtime(entry, FIXED_TIME, 0);
    int result = archive_write_header(tar->archive, entry);
    uselocale(before);
    return check(tar, result == ARCHIVE_OK, err);
}

static bool write_data(void *context, const void *data, size_t size, struct error *err)
{
    struct tar *tar = context;
    return !size || check(tar, archive_write_data(tar->archive, data, size) == (la_ssize_t)size, err);
}

static bool finish_member(struct tar *tar, struct error *err)
{
    return check(tar, archive_write_finish_entry(tar->archive) == ARCHIVE_OK, err);
}

bool tar_add_folder(struct tar *tar, const char *path, struct error *err)
{
    return write_header(tar, path, AE_IFDIR | 0755, 0, NULL, err) && finish_member(tar, err);
}

bool tar_add_link(struct tar *tar, const char *path, const char *target, struct error *err)
{
    return write_header(tar, path, AE_IFLNK | 0777, 0, target, err) && finish_member(tar, err);
}

static bool overflow_stage(struct tar *tar, struct error *err)
{
    if (tar->overflow_fd < 0)
        tar->overflow_fd = file_anonymous(tar->tmp_folder, err);
    if (tar->overflow_fd < 0)
        return false;
    if (!write_all(tar->overflow_fd, tar->staged.data, tar->staged.size))
        return write_failed(tar->tmp_folder, err);
    tar->overflow_bytes += (int64_t)tar->staged.size;
    buffer_resize(&tar->staged, 0);
    return true;
}

bool tar_stage(void *context, const void *data, size_t size, struct error *err)
{
    struct tar *tar = context;
    buffer_append(&tar->staged, data, size);
    return tar->staged.size < STAGE_BYTES || overflow_stage(tar, err);
}

int64_t tar_staged_bytes(const struct tar *tar)
{
    return tar->overflow_bytes + (int64_t)tar->staged.size;
}

static bool break_piece(struct tar *tar, struct error *err)
{
    if (!tar_flush(tar, err))
        return false;
    tar->last_piece = spool_break(tar->spool);
    return true;
}

/* A large file's content is a piece of its own, without its header and its padding. */
static bool write_staged(struct tar *tar, struct error *err)
{
    struct blob overflow = {.fd = tar->overflow_fd, .size_bytes = tar->overflow_bytes};
    bool own_piece = spool_sets_apart(tar->spool, tar_staged_bytes(tar));
    if (own_piece && !break_piece(tar, err))
        return false;
    if (!blob_stream(&overflow, write_data, tar, err) || !write_data(tar, tar->staged.data, tar->staged.size, err))
        return false;
    if (own_piece && !break_piece(tar, err))
        return false;
    return finish_member(tar, err);
}

bool tar_add_staged(struct tar *tar, const char *path, bool executable, struct error *err)
{
    tar->last_piece = (struct blob){0};
    bool added = write_header(tar, path, AE_IFREG | (executable ? 0755 : 0644), tar_staged_bytes(tar), NULL, err) &&
                 write_staged(tar, err);
    tar_drop_staged(tar);
    return added;
}

struct blob tar_last_piece(const struct tar *tar)
{
    return tar->last_piece;
}

bool tar_add_stored(struct tar *tar, const char *path, bool executable, struct blob content,
                    const struct sha256_ctx *whole_after, struct error *err)
{
    bool begun = write_header(tar, path, AE_IFREG | (executable ? 0755 : 0644), content.size_bytes, NULL, err) &&
                 tar_flush(tar, err);
    tar->last_piece = content;
    spool_add_piece(tar->spool, content);
    tar->dropped_bytes = content.size_bytes; /* libarchive fills the member with zeros */
    if (!begun)
        return false;
    if (!whole_after && !blob_stream(&content, sink_to_sha256, tar->whole, err))
        return false;
    if (!finish_member(tar, err) || !tar_flush(tar, err))
        return false;
    if (whole_after)
        *tar->whole = *whole_after;
    return true;
}

void tar_drop_staged(struct tar *tar)
{
    buffer_resize(&tar->staged, 0);
    fd_cleanup(&tar->overflow_fd);
    tar->overflow_bytes = 0;
}

bool tar_cut(struct tar *tar, struct blob *part, struct error *err)
{
    if (!tar_flush(tar, err))
        return false;
    *part = spool_cut(tar->spool);
    return true;
}

void tar_free(struct tar *tar)
{
    if (!tar)
        return;
    tar->err = NULL;
    if (tar->archive)
        archive_write_free(tar->archive);
    if (tar->utf8)
        freelocale(tar->utf8);
    tar_drop_staged(tar);
    buffer_cleanup(&tar->staged);
    buffer_cleanup(&tar->batch);
    spool_free(tar->spool);
    free(tar->tmp_folder);
    free(tar);
}
