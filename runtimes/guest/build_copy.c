/* COPY and ADD inside the sandbox. Links in the destination are followed, as they can lead only into the image. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "runtimes/channel/frame.h"
#include "runtimes/guest/build_step.h"
#include "runtimes/guest/tree_tar.h"

struct copy {
    const char *destination; /* absolute. With a slash at its end it is a folder, even if it does not exist yet */
    struct account owner;    /* root, unless `sets_owner` */
    bool sets_owner;
    long mode; /* or -1 to keep each file's */
    int file_count;
    struct error *err;
};

static bool is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

/* Where a source that is a file goes. NULL for the second one that would go to the same place. */
static char *place_of_file(struct copy *copy, const char *name)
{
    if (ends_with(copy->destination, "/") || is_folder(copy->destination))
        return path_join(copy->destination, name);
    if (copy->file_count++) {
        error_set(copy->err, "with more than one source, the destination must be a folder, and end with a /");
        return NULL;
    }
    char *behind_link = realpath(copy->destination, NULL);
    return behind_link ? behind_link : xstrdup(copy->destination);
}

static char *place_of_member(struct copy *copy, const char *name)
{
    const char *below = name + strcspn(name, "/");
    below += *below == '/';
    if (starts_with(name, "file/"))
        return place_of_file(copy, below);
    char *path = path_join(copy->destination, below);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/';)
        path[--end] = '\0';
    return path;
}

static bool set_attributes(const struct copy *copy, const char *path, struct archive_entry *entry)
{
    const uid_t uid = copy->sets_owner ? copy->owner.uid : (uid_t)archive_entry_uid(entry);
    const gid_t gid = copy->sets_owner ? copy->owner.gid : (gid_t)archive_entry_gid(entry);
    const mode_t mode = copy->mode < 0 ? archive_entry_perm(entry) : (mode_t)copy->mode;
    const struct timespec modified = {archive_entry_mtime(entry), 0};
    const bool is_link = archive_entry_filetype(entry) == AE_IFLNK;
    const int flags = is_link ? AT_SYMLINK_NOFOLLOW : 0;
    if (fchownat(AT_FDCWD, path, uid, gid, flags) < 0 || (!is_link && chmod(path, mode) < 0))
        return error_errno(copy->err, "cannot change %s", path);
    utimensat(AT_FDCWD, path, (struct timespec[]){modified, modified}, flags);
    return true;
}

static bool make_room(const struct copy *copy, const char *path)
{
    OWNED_MEMORY char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    if (!account_make_folders(&copy->owner, parent, copy->err))
        return false;
    return unlink(path) == 0 || errno == ENOENT || error_errno(copy->err, "cannot replace %s", path);
}

static bool add_folder(const struct copy *copy, const char *path, struct archive_entry *entry)
{
    const bool exists = is_folder(path);
    const char *name = archive_entry_pathname(entry);
    if (exists && strlen(name) <= strcspn(name, "/") + 1) /* a folder's content is copied, and not the folder */
        return true;
    if (!exists && (!make_room(copy, path) || !account_make_folders(&copy->owner, path, copy->err)))
        return false;
    return set_attributes(copy, path, entry);
}

static bool add_member(struct copy *copy, struct archive *tar, struct archive_entry *entry)
{
    OWNED_MEMORY char *path = place_of_member(copy, archive_entry_pathname(entry));
    if (!path)
        return false;
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return add_folder(copy, path, entry);
    if (!make_room(copy, path))
        return false;
    if (archive_entry_hardlink(entry)) {
        OWNED_MEMORY char *twin = place_of_member(copy, archive_entry_hardlink(entry));
        if (!twin || link(twin, path) < 0)
            return twin && error_errno(copy->err, "cannot link %s", path);
        return set_attributes(copy, path, entry); /* gVisor's overlay gives a file to whoever links it */
    }
    if (archive_entry_filetype(entry) == AE_IFLNK) {
        if (symlink(archive_entry_symlink(entry), path) < 0)
            return error_errno(copy->err, "cannot make the link %s", path);
        return set_attributes(copy, path, entry);
    }
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(copy->err, "cannot create %s", path);
    if (!tar_member_stream(tar, sink_to_fd, &fd, copy->err))
        return error_wrap(copy->err, "%s", path);
    return set_attributes(copy, path, entry);
}

static bool add_members(struct copy *copy, const char *files)
{
    OWNED(read_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    archive_read_set_options(tar, "tar:compat-2x"); /* names are bytes */
    if (archive_read_open_filename(tar, files, 64 * 1024) != ARCHIVE_OK)
        return error_set(copy->err, "cannot read the files to copy: %s", archive_error_string(tar));
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF;) {
        if (status < ARCHIVE_WARN || !archive_entry_pathname(entry))
            return error_set(copy->err, "cannot read the files to copy: %s", archive_error_string(tar));
        if (!add_member(copy, tar, entry))
            return false;
    }
    return true;
}

static bool add_document(struct copy *copy, char *text)
{
    const char *name = strsep(&text, "/");
    OWNED_MEMORY char *path = place_of_file(copy, name);
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    archive_entry_set_mode(entry, S_IFREG | 0644);
    archive_entry_set_mtime(entry, time(NULL), 0);
    return path && make_room(copy, path) && file_write(path, text, strlen(text), 0600, copy->err) &&
           set_attributes(copy, path, entry);
}

bool build_copy(const struct buffer *fields, struct error *err)
{
    const char *chown = fields_text(fields, "chown"), *chmod = fields_text(fields, "chmod");
    struct copy copy = {fields_text(fields, "destination"), .sets_owner = chown, .mode = -1, .err = err};
    if (chown && !account_find(chown, &copy.owner, err))
        return false;
    if (chown && !copy.owner.group_given && !chown[strspn(chown, "0123456789")])
        copy.owner.gid = copy.owner.uid;
    if (chmod && (!*chmod || chmod[strspn(chmod, "01234567")]))
        return error_set(err, "--chmod=%.20s is not supported; give the mode in octal, as in 755", chmod);
    if (chmod)
        copy.mode = strtol(chmod, NULL, 8) & 07777;
    OWNED(strings) struct strings documents = {0};
    fields_list(fields, "document", &documents);
    for (size_t i = 0; i < documents.count; i++)
        if (!add_document(&copy, documents.items[i]))
            return false;
    return add_members(&copy, fields_text(fields, "files"));
}

static bool is_sandboxes_own(const char *path)
{
    return starts_with(path, "/.sandbatch") || TEXT_IS_ONE_OF(path, EXPORTED_FILES, "/proc", "/sys", "/dev");
}

static bool export_tree(struct tree_tar *tar, const char *path, const char *name)
{
    struct stat about;
    OWNED(strings) struct strings names = {0};
    if (is_sandboxes_own(path))
        return true;
    if (lstat(path, &about) < 0)
        return error_errno(tar->err, "cannot read %s", path);
    if (!tree_tar_add(tar, path, name, &about) || (S_ISDIR(about.st_mode) && !folder_list(path, &names, tar->err)))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *child = path_join(path, names.items[i]);
        OWNED_MEMORY char *child_name = path_join(name, names.items[i]);
        if (!export_tree(tar, child, child_name))
            return false;
    }
    return true;
}

static bool export_source(struct tree_tar *tar, const char *path, bool must_exist)
{
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (!real)
        return !must_exist || error_set(tar->err, "%s is not in the stage or image that it is copied from", path);
    OWNED_MEMORY char *name = is_folder(real) ? xstrdup("folder") : xasprintf("file%s", strrchr(path, '/'));
    return export_tree(tar, real, name);
}

/* Exports what the rest of a pattern matches below `start`. */
static bool export_matches(struct tree_tar *tar, const char *start, const char *pattern)
{
    OWNED(strings) struct strings names = {0};
    if (!*pattern)
        return export_source(tar, start, false);
    if (is_folder(start) && !folder_list(start, &names, tar->err))
        return false;
    OWNED_MEMORY char *part = xstrndup(pattern, strcspn(pattern, "/"));
    const char *rest = pattern + strlen(part) + (pattern[strlen(part)] == '/');
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *child = path_join(start, names.items[i]);
        if (fnmatch(part, names.items[i], 0) == 0 && !export_matches(tar, child, rest))
            return false;
    }
    return true;
}

bool build_export(const struct buffer *fields, struct error *err)
{
    OWNED(strings) struct strings sources = {0};
    fields_list(fields, "source", &sources);
    OWNED_FD int fd = open(EXPORTED_FILES, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    OWNED(tree_tar) struct tree_tar tar = {sink_to_fd, .context = &fd};
    if (!tree_tar_open(&tar, err))
        return false;
    if (fd < 0)
        return error_errno(err, "cannot create " EXPORTED_FILES);
    for (size_t i = 0; i < sources.count; i++) {
        const char *source = sources.items[i];
        const bool exported =
            strpbrk(source, "*?[") ? export_matches(&tar, "/", source + 1) : export_source(&tar, source, true);
        if (!exported)
            return false;
    }
    return tree_tar_close(&tar);
}
