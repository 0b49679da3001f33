#include "runtimes/guest/tree_tar.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

static la_ssize_t pass_on(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct tree_tar *tar = context;
    tar->size_bytes += (int64_t)size;
    return !tar->sink || tar->sink(tar->context, data, size, tar->err) ? (la_ssize_t)size : -1;
}

bool tree_tar_open(struct tree_tar *tar, struct error *err)
{
    tar->err = err;
    tar->archive = archive_write_new();
    tar->links = archive_entry_linkresolver_new();
    archive_entry_linkresolver_set_strategy(tar->links, ARCHIVE_FORMAT_TAR_GNUTAR);
    archive_write_set_format_gnutar(tar->archive);
    archive_write_set_bytes_per_block(tar->archive, 64 * 1024);
    archive_write_set_bytes_in_last_block(tar->archive, 1);
    return archive_write_open(tar->archive, tar, NULL, pass_on, NULL) == ARCHIVE_OK ||
           error_set(err, "cannot start a tar");
}

static bool write_data(void *archive, const void *data, size_t size, struct error *err)
{
    (void)err; /* the sink has set it */
    return archive_write_data(archive, data, size) >= 0;
}

static bool write_header(struct tree_tar *tar, struct archive_entry *entry)
{
    return archive_write_header(tar->archive, entry) >= ARCHIVE_WARN ||
           error_set(tar->err, "cannot add %.200s to a tar: %s", archive_entry_pathname(entry),
                     archive_error_string(tar->archive));
}

bool tree_tar_add(struct tree_tar *tar, const char *path, const char *name, const struct stat *about)
{
    if (!S_ISREG(about->st_mode) && !S_ISDIR(about->st_mode) && !S_ISLNK(about->st_mode))
        return true;
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_stat(entry, about);
    archive_entry_copy_pathname(entry, name);
    if (S_ISLNK(about->st_mode)) {
        char target[PATH_MAX] = "";
        if (readlink(path, target, sizeof(target) - 1) < 0)
            return error_errno(tar->err, "cannot read %s", path);
        archive_entry_copy_symlink(entry, target);
    }
    struct archive_entry *spare = NULL; /* never set for tar */
    if (S_ISREG(about->st_mode))
        archive_entry_linkify(tar->links, &entry, &spare);
    if (!write_header(tar, entry))
        return false;
    if (!tar->sink || !S_ISREG(about->st_mode) || archive_entry_hardlink(entry)) /* libarchive fills in zeroes */
        return true;
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(tar->err, "cannot read %s", path);
    return fd_stream(fd, write_data, tar->archive, tar->err);
}

bool tree_tar_add_empty(struct tree_tar *tar, const char *name)
{
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0644);
    archive_entry_set_size(entry, 0);
    return write_header(tar, entry);
}

bool tree_tar_close(struct tree_tar *tar)
{
    return archive_write_close(tar->archive) == ARCHIVE_OK;
}

void tree_tar_cleanup(struct tree_tar *tar)
{
    archive_write_free(tar->archive);
    archive_entry_linkresolver_free(tar->links);
}
