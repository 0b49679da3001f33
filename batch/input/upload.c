#include "batch/input/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/exact_tar.h"
#include "jobs/base/scratch_folder.h"
#include "jobs/manifest/sent_files.h"
#include "jobs/yaml/document.h"

enum { USTAR_MAGIC_AT = 257, MEMBER_PATH_BYTES_MAX = 1024 };

struct unpacking {
    struct archive *tar;
    int root_fd;
    int64_t member_count; /* with the folders that have no entry of their own */
    int64_t size_bytes;
};

bool upload_is_tar(const void *data, size_t size)
{
    /* A manifest may hold that word there too, but no NUL. */
    return (size >= 2 && memcmp(data, "\x1f\x8b", 2) == 0) ||
           (size >= 512 && memcmp((const char *)data + USTAR_MAGIC_AT, "ustar", 5) == 0 && memchr(data, 0, 512));
}

static bool refuse_damaged(struct archive *tar, struct error *err)
{
    return error_invalid(err, "the body is truncated, damaged or no tar (%s)",
                         archive_error_string(tar) ? archive_error_string(tar) : "unreadable");
}

static bool count_member(struct unpacking *unpacking, int64_t size_bytes, struct error *err)
{
    if (++unpacking->member_count > UPLOAD_MEMBERS_MAX)
        return error_as(err, CODE_TOO_LARGE, "the tar holds more than the limit of %d files and folders",
                        UPLOAD_MEMBERS_MAX);
    /* The second also counts headers, which can be large and compress to nothing. */
    if (size_bytes > UPLOAD_BYTES_MAX - unpacking->size_bytes ||
        archive_filter_bytes(unpacking->tar, 0) > UPLOAD_BYTES_MAX)
        return error_as(err, CODE_TOO_LARGE, "the tar unpacks to more than the limit of %s",
                        size_text(UPLOAD_BYTES_MAX).text);
    unpacking->size_bytes += size_bytes;
    return true;
}

static bool explain_errno(const char *path, struct error *err)
{
    const bool by_name = errno == ENOTDIR || errno == EISDIR || errno == ENAMETOOLONG;
    error_format(err, by_name ? ERROR_INVALID : ERROR_SYSTEM, errno, "cannot unpack \"%.200s\" from the tar", path);
    return false;
}

/* Makes each part of the path that a slash follows. */
static bool make_parents(struct unpacking *unpacking, const char *path, struct error *err)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        OWNED_MEMORY char *folder = xstrndup(path, (size_t)(slash - path));
        const bool is_new = mkdirat(unpacking->root_fd, folder, 0700) == 0;
        if (!is_new && errno != EEXIST)
            return explain_errno(path, err);
        if (is_new && !count_member(unpacking, 0, err))
            return false;
    }
    return true;
}

static bool write_file(struct unpacking *unpacking, const char *path, bool executable, struct error *err)
{
    OWNED_FD int fd = openat(unpacking->root_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || fchmod(fd, executable ? 0700 : 0600) != 0)
        return explain_errno(path, err);
    char chunk[16 * 1024];
    la_ssize_t got;
    while ((got = archive_read_data(unpacking->tar, chunk, sizeof(chunk))) > 0)
        if (!write_all(fd, chunk, (size_t)got))
            return explain_errno(path, err);
    return got == 0 || refuse_damaged(unpacking->tar, err);
}

static bool unpack_member(struct unpacking *unpacking, struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry);
    const bool folder = archive_entry_filetype(entry) == AE_IFDIR;
    while (starts_with(name, "./"))
        name += strlen("./");
    OWNED_MEMORY char *path = xstrndup(name, strlen(name) - (folder && ends_with(name, "/")));
    if (!count_member(unpacking, max64(archive_entry_size(entry), 0), err))
        return false;
    if (folder && (!*name || same_text(name, ".")))
        return true;
    if (!path_is_plain(path) || strlen(path) > MEMBER_PATH_BYTES_MAX)
        return error_invalid(err, "the tar holds \"%.200s\"; a name must be relative, with no .., and at most %d bytes",
                             name, MEMBER_PATH_BYTES_MAX);
    if (archive_entry_hardlink(entry) || (!folder && archive_entry_filetype(entry) != AE_IFREG))
        return error_invalid(err,
                             "\"%.200s\" in the tar is a link or a special file; leave it out, or pack with "
                             "tar --dereference --hard-dereference",
                             path);
    if (!make_parents(unpacking, path, err))
        return false;
    if (folder)
        return mkdirat(unpacking->root_fd, path, 0700) == 0 || errno == EEXIST || explain_errno(path, err);
    return write_file(unpacking, path, archive_entry_perm(entry) & S_IXUSR, err);
}

static bool unpack_all(int root_fd, const void *data, size_t size, struct error *err)
{
    OWNED(read_archive) struct archive *tar = archive_read_new();
    struct unpacking unpacking = {.tar = tar, .root_fd = root_fd};
    archive_read_support_format_tar(tar);
    archive_read_support_filter_gzip(tar);
    if (archive_read_open_memory(tar, data, size) != ARCHIVE_OK)
        return refuse_damaged(tar, err);
    if (archive_filter_count(tar) > 2) /* what lies between the layers could not be bounded */
        return error_invalid(err, "the tar is gzipped more than once");
    for (struct archive_entry *entry;;) {
        const int code = archive_read_next_header(tar, &entry);
        if (code == ARCHIVE_EOF)
            return true;
        /* A name outside ASCII draws a warning in the C locale, and keeps its bytes. */
        if ((code != ARCHIVE_OK && code != ARCHIVE_WARN) || !archive_entry_pathname(entry))
            return refuse_damaged(tar, err);
        if (!unpack_member(&unpacking, entry, err))
            return false;
    }
}

/* `tar c project` puts all in one folder, and macOS adds hidden files beside it. */
static char *manifest_folder(const char *root)
{
    OWNED(strings) struct strings names = {0};
    folder_list(root, &names, IGNORED_ERROR);
    const char *only = NULL;
    size_t visible = 0;
    for (size_t i = 0; i < names.count; i++)
        if (names.items[i][0] != '.' && !visible++)
            only = names.items[i];
    return visible == 1 && !same_text(only, UPLOAD_MANIFEST) ? path_join(root, only) : xstrdup(root);
}

bool upload_unpack(struct upload *upload, const char *tmp_folder, const void *data, size_t size, struct error *err)
{
    if (!(upload->root = scratch_folder_make(tmp_folder, &upload->root_fd, err)) ||
        !unpack_all(upload->root_fd, data, size, err))
        return false;
    upload->folder = manifest_folder(upload->root);
    OWNED_MEMORY char *path = path_join(upload->folder, UPLOAD_MANIFEST);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return error_invalid(err, "the tar has no " UPLOAD_MANIFEST " at its top; make it with `tar c -C FOLDER .`");
    if (status.st_size > DOCUMENT_BYTES_MAX)
        return error_as(err, CODE_TOO_LARGE, UPLOAD_MANIFEST " is larger than the limit of %s",
                        size_text(DOCUMENT_BYTES_MAX).text);
    return file_read(path, DOCUMENT_BYTES_MAX, &upload->manifest, err);
}

bool upload_add_jobs(struct upload *upload, struct submission *submission, const char *tmp_folder, const char *body,
                     size_t size, struct error *err)
{
    OWNED(message) struct message sent = {0};
    if (is_message(body, size))
        return message_read(body, size, SENT_HEAD_BYTES_MAX, &sent, err) && submission_add_sent(submission, &sent, err);
    if (upload_is_tar(body, size))
        return upload_unpack(upload, tmp_folder, body, size, err) &&
               submission_add_text(submission, UPLOAD_MANIFEST, upload->folder, buffer_text(&upload->manifest),
                                   upload->manifest.size, err);
    if (size > DOCUMENT_BYTES_MAX)
        return error_as(err, CODE_TOO_LARGE, "a manifest is at most %s; send large inputs beside it, in a tar",
                        size_text(DOCUMENT_BYTES_MAX).text);
    return submission_add_text(submission, UPLOAD_MANIFEST, NULL, body, size, err);
}

void upload_cleanup(struct upload *upload)
{
    struct error ignored; /* a later upload sweeps what is left */
    if (upload->root) {
        remove_tree(upload->root, &ignored);
        fd_cleanup(&upload->root_fd);
    }
    free(upload->root);
    free(upload->folder);
    buffer_cleanup(&upload->manifest);
}
