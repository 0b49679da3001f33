#include "jobs/base/exact_tar.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

DEFINE_OWNED(tar_links, struct archive_entry_linkresolver, archive_entry_linkresolver_free)

struct walk {
    const struct tar_source *source;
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

static bool add_children(struct walk *walk, const char *parent);

static bool add_entry(struct walk *walk, const char *path, const char *name, const struct stat *info)
{
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    if (!entry)
        abort(); /* out of memory */
    archive_entry_copy_stat(entry, info);
    archive_entry_copy_pathname(entry, name);
    enum tar_choice choice = walk->source->choose(walk->source->context, path, entry);
    if (choice == TAR_LEAVE_OUT)
        return true;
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
    if (S_ISDIR(info->st_mode) && choice == TAR_ADD)
        return add_children(walk, name);
    return !S_ISREG(info->st_mode) || archive_entry_hardlink(entry) || add_content(walk, path);
}

static bool add_children(struct walk *walk, const char *parent)
{
    OWNED_MEMORY char *folder = path_join(walk->source->folder, parent);
    OWNED(strings) struct strings names = {0};
    if (!folder_list(folder, &names, walk->err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *name = *parent ? path_join(parent, names.items[i]) : xstrdup(names.items[i]);
        OWNED_MEMORY char *path = path_join(walk->source->folder, name);
        struct stat info;
        if (lstat(path, &info) != 0)
            return error_errno(walk->err, "cannot read %s", path);
        if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))
            continue;
        if (!add_entry(walk, path, name, &info))
            return false;
    }
    return true;
}

bool exact_tar_write(const struct tar_source *source, sink_fn *sink, void *context, struct error *err)
{
    struct walk walk = {.source = source, .sink = sink, .context = context, .err = err};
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

bool tar_member_stream(struct archive *tar, sink_fn *sink, void *context, struct error *err)
{
    char chunk[64 * 1024];
    la_ssize_t got;
    while ((got = archive_read_data(tar, chunk, sizeof(chunk))) > 0) {
        if (!sink(context, chunk, (size_t)got, err))
            return false;
    }
    return got == 0 || error_set(err, "the tar is cut short");
}

static const char *own_name(const struct extraction *extraction, const char *name)
{
    return starts_with(name, extraction->prefix) ? name + strlen(extraction->prefix) : name;
}

static bool set_attributes(const struct extraction *extraction, struct archive_entry *entry, struct error *err)
{
    const char *name = own_name(extraction, archive_entry_pathname(entry));
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = archive_entry_mtime(entry)}};
    return (utimensat(extraction->folder_fd, name, times, AT_SYMLINK_NOFOLLOW) == 0 &&
            (archive_entry_filetype(entry) == AE_IFLNK ||
             fchmodat(extraction->folder_fd, name, archive_entry_perm(entry) & ACCESSPERMS, 0) == 0)) ||
           error_errno(err, "cannot set the mode and time of %s", name);
}

bool extraction_add(struct extraction *extraction, struct archive *tar, struct archive_entry *entry, struct error *err)
{
    const int at = extraction->folder_fd;
    const char *name = own_name(extraction, archive_entry_pathname(entry)), *twin = archive_entry_hardlink(entry);
    if (twin)
        return linkat(at, own_name(extraction, twin), at, name, 0) == 0 || error_errno(err, "cannot link %s", name);
    if (archive_entry_filetype(entry) == AE_IFDIR) {
        extraction->folders = array_grow(extraction->folders, extraction->folder_count, sizeof(void *));
        extraction->folders[extraction->folder_count++] = archive_entry_clone(entry);
        return mkdirat(at, name, 0700) == 0 || error_errno(err, "cannot make the folder %s", name);
    }
    if (archive_entry_filetype(entry) == AE_IFLNK)
        return symlinkat(archive_entry_symlink(entry), at, name) == 0 ? set_attributes(extraction, entry, err)
                                                                      : error_errno(err, "cannot link %s", name);
    OWNED_FD int fd = openat(at, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot create %s", name);
    return tar_member_stream(tar, sink_to_fd, &fd, err) ? set_attributes(extraction, entry, err)
                                                        : error_wrap(err, "%s", name);
}

bool extraction_finish(struct extraction *extraction, struct error *err)
{
    for (size_t i = extraction->folder_count; i-- > 0;) {
        if (!set_attributes(extraction, extraction->folders[i], err))
            return false;
    }
    return true;
}

void extraction_cleanup(struct extraction *extraction)
{
    for (size_t i = 0; i < extraction->folder_count; i++)
        archive_entry_free(extraction->folders[i]);
    free(extraction->folders);
}
