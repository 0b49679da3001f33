#include "runtimes/images/folder_tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtimes/images/image.h"
#include "runtimes/images/image_store.h"

DEFINE_OWNED(tar_writer, struct archive, archive_write_free)
DEFINE_OWNED(tar_entry, struct archive_entry, archive_entry_free)
DEFINE_OWNED(tar_links, struct archive_entry_linkresolver, archive_entry_linkresolver_free)

struct walk {
    const char *folder;
    bool as_root;
    sink_fn *sink;
    void *context;
    struct error *err;
    bool sink_failed;
    struct archive *archive;
    struct archive_entry_linkresolver *links;
};

static la_ssize_t pass_on(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct walk *walk = context;
    walk->sink_failed = walk->sink_failed || !walk->sink(walk->context, data, size, walk->err);
    return walk->sink_failed ? -1 : (la_ssize_t)size;
}

static bool write_failure(const struct walk *walk)
{
    const char *cause = archive_error_string(walk->archive);
    return !walk->sink_failed && error_set(walk->err, "cannot write a tar: %s", cause ? cause : "unknown cause");
}

static bool write_data(void *context, const void *data, size_t size, struct error *err)
{
    const struct walk *walk = context;
    la_ssize_t written = archive_write_data(walk->archive, data, size);
    if (written < 0)
        return write_failure(walk);
    return (size_t)written == size || error_set(err, "it grew while it was read");
}

static bool add_content(struct walk *walk, const char *path)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno(walk->err, "cannot read %s", path);
    return fd_stream(fd, write_data, walk, walk->err) || error_wrap(walk->err, "%s", path);
}

static bool add_entry(struct walk *walk, const char *path, const char *name, const struct stat *info)
{
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    if (!entry)
        abort(); /* out of memory */
    archive_entry_copy_stat(entry, info);
    archive_entry_copy_pathname(entry, name);
    if (walk->as_root) {
        archive_entry_set_uid(entry, 0);
        archive_entry_set_gid(entry, 0);
    } else if (info->st_uid != 0 && info->st_uid == geteuid()) {
        archive_entry_set_uid(entry, SANDBOX_UID);
    }
    if (S_ISLNK(info->st_mode)) {
        OWNED_MEMORY char *target = xcalloc(PATH_MAX + 1, 1);
        if (readlink(path, target, PATH_MAX) < 0)
            return error_errno(walk->err, "cannot read %s", path);
        archive_entry_copy_symlink(entry, target);
    }
    struct archive_entry *spare = NULL; /* never set for tar */
    archive_entry_linkify(walk->links, &entry, &spare);
    if (archive_write_header(walk->archive, entry) < ARCHIVE_WARN)
        return write_failure(walk);
    return !S_ISREG(info->st_mode) || archive_entry_hardlink(entry) || add_content(walk, path);
}

static bool add_children(struct walk *walk, const char *parent)
{
    OWNED_MEMORY char *folder = path_join(walk->folder, parent);
    OWNED(strings) struct strings names = {0};
    if (!folder_list(folder, &names, walk->err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *name = *parent ? path_join(parent, names.items[i]) : xstrdup(names.items[i]);
        OWNED_MEMORY char *path = path_join(walk->folder, name);
        struct stat info;
        if (lstat(path, &info) != 0)
            return error_errno(walk->err, "cannot read %s", path);
        if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))
            continue;
        if (!add_entry(walk, path, name, &info))
            return false;
        if (S_ISDIR(info.st_mode) && !is_mount_point(name) && !add_children(walk, name))
            return false;
    }
    return true;
}

bool folder_tar(const char *folder, bool as_root, sink_fn *sink, void *context, struct error *err)
{
    struct walk walk = {.folder = folder, .as_root = as_root, .sink = sink, .context = context, .err = err};
    OWNED(tar_links) struct archive_entry_linkresolver *links = walk.links = archive_entry_linkresolver_new();
    OWNED(tar_writer) struct archive *archive = walk.archive = archive_write_new();
    if (!links || !archive)
        abort(); /* out of memory */
    archive_entry_linkresolver_set_strategy(links, ARCHIVE_FORMAT_TAR_GNUTAR);
    /* GNU's format takes names of any length as plain bytes. */
    if (archive_write_set_format_gnutar(archive) != ARCHIVE_OK ||
        archive_write_open(archive, &walk, NULL, pass_on, NULL) != ARCHIVE_OK)
        return write_failure(&walk);
    bool written = add_children(&walk, "") && (archive_write_close(archive) == ARCHIVE_OK || write_failure(&walk));
    walk.sink_failed = true; /* freeing flushes, and nothing more may reach the sink */
    return written;
}
