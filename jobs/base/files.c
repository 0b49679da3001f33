#include "jobs/base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

DEFINE_OWNED(dir, DIR, closedir)

bool sink_to_buffer(void *context, const void *data, size_t size, struct error *err)
{
    (void)err;
    buffer_append(context, data, size);
    return true;
}

bool sink_to_fd(void *context, const void *data, size_t size, struct error *err)
{
    return write_all(*(int *)context, data, size) || error_errno(err, "cannot write");
}

bool write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

ssize_t read_full(int fd, void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));
        if (got < 0)
            return -1;
        if (got == 0)
            break;
        done += (size_t)got;
    }
    return (ssize_t)done;
}

bool fd_stream(int fd, sink_fn *sink, void *context, struct error *err)
{
    char chunk[64 * 1024];
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));
        if (got <= 0)
            return got == 0 || error_errno(err, "cannot read");
        if (!sink(context, chunk, (size_t)got, err))
            return false;
    }
}

bool sink_compare_fd(void *context, const void *data, size_t size, struct error *err)
{
    OWNED_MEMORY char *found = xrealloc(NULL, size + 1);
    return (read_full(*(int *)context, found, size) == (ssize_t)size && memcmp(found, data, size) == 0) ||
           error_set(err, "it differs");
}

bool fd_ready(int fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){fd, events, 0}, 1, timeout_ms) > 0;
}

bool fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}

struct bounded_read {
    struct buffer *out;
    size_t max_bytes;
    size_t seen_bytes;
};

static bool append_bounded(void *context, const void *data, size_t size, struct error *err)
{
    struct bounded_read *reading = context;
    reading->seen_bytes += size;
    if (reading->seen_bytes > reading->max_bytes) {
        errno = EFBIG;
        return error_invalid(err, "larger than the limit of %zu bytes", reading->max_bytes);
    }
    buffer_append(reading->out, data, size);
    return true;
}

bool file_read(const char *path, size_t max_bytes, struct buffer *out, struct error *err)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    struct bounded_read reading = {.out = out, .max_bytes = max_bytes};
    return fd_stream(fd, append_bounded, &reading, err) || error_wrap(err, "%s", path);
}

bool file_write(const char *path, const void *data, size_t size, mode_t mode, struct error *err)
{
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, mode);
    return (fd >= 0 && write_all(fd, data, size)) || error_errno(err, "cannot write %s", path);
}

bool file_write_setting(const char *path, const char *text)
{
    OWNED_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_all(fd, text, strlen(text));
}

bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

void file_append_stamp(struct buffer *out, const char *path)
{
    struct stat about = {0};
    stat(path, &about);
    buffer_printf(out, "%llu %lld %lld.%ld\n", (unsigned long long)about.st_ino, (long long)about.st_size,
                  (long long)about.st_ctim.tv_sec, about.st_ctim.tv_nsec);
}

int file_anonymous(const char *folder, struct error *err)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
        OWNED_MEMORY char *path = path_join(folder, ".tmp-XXXXXX");
        fd = mkostemp(path, O_CLOEXEC);
        if (fd >= 0)
            unlink(path);
    }
    if (fd < 0)
        error_errno(err, "cannot make a temporary file in %s", folder);
    return fd;
}

char *path_join(const char *folder, const char *name)
{
    return xasprintf("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

char *path_absolute(const char *path, struct error *err)
{
    if (path[0] == '/')
        return xstrdup(path);
    OWNED_MEMORY char *folder = getcwd(NULL, 0);
    if (!folder) {
        error_errno(err, "finding the current folder");
        return NULL;
    }
    return path_join(folder, starts_with(path, "./") ? path + 2 : path);
}

bool path_leaves_folder(const char *path)
{
    OWNED_MEMORY char *bracketed = xasprintf("/%s/", path);
    return *path == '/' || strstr(bracketed, "/../");
}

bool path_is_within(const char *path, const char *folder)
{
    return path && folder && starts_with(path, folder) && (!path[strlen(folder)] || path[strlen(folder)] == '/');
}

bool path_is_within_any(const char *path, const struct strings *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (path_is_within(path, folders->items[i]))
            return true;
    return false;
}

char *path_from(const char *folder, const char *path)
{
    OWNED_MEMORY char *whole = xasprintf("%s/%s", *path == '/' || !folder ? "" : folder, path);
    struct buffer out = {0};
    for (char *rest = whole, *part; (part = strsep(&rest, "/"));) {
        if (same_text(part, "..") && out.size)
            buffer_resize(&out, (size_t)(strrchr(out.data, '/') - out.data));
        else if (!TEXT_IS_ONE_OF(part, "", ".", ".."))
            buffer_printf(&out, "/%s", part);
    }
    if (!out.size)
        buffer_add(&out, "/");
    return buffer_take(&out);
}

bool path_is_plain(const char *path)
{
    for (;;) {
        size_t size = strcspn(path, "/");
        if (size <= 2 && strspn(path, ".") == size)
            return false;
        if (!path[size])
            return true;
        path += size + 1;
    }
}

bool make_folders(const char *path, mode_t mode, struct error *err)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    const char *slash = strrchr(path, '/');
    if (errno == ENOENT && slash && slash != path) {
        OWNED_MEMORY char *parent = xstrndup(path, (size_t)(slash - path));
        if (!make_folders(parent, mode, err))
            return false;
        if (mkdir(path, mode) == 0 || errno == EEXIST)
            return true;
    }
    return error_errno(err, "cannot make the folder %s", path);
}

static bool is_dot_entry(const struct dirent *entry)
{
    return same_text(entry->d_name, ".") || same_text(entry->d_name, "..");
}

int folder_lock(const char *path, int operation)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, operation)) == 0 ? TAKE_FD(fd) : -1;
}

bool folder_is_locked(const char *path)
{
    OWNED_FD int fd = folder_lock(path, LOCK_SH | LOCK_NB); /* shared, so that two who ask do not see each other */
    return fd < 0 && errno == EWOULDBLOCK;
}

bool folder_list(const char *path, struct strings *out, struct error *err)
{
    OWNED(dir) DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT || error_errno(err, "cannot list %s", path);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!is_dot_entry(entry))
            strings_add(out, entry->d_name);
    strings_sort(out);
    return true;
}

enum { REMOVE_DEPTH_MAX = 32 };

static bool remove_entry(int top, int parent, const char *name, int depth);

/* Removes what `fd` holds, and sets *seen to whether it held anything. */
static bool remove_children(int top, int fd, int depth, bool *seen)
{
    int listing = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED(dir) DIR *folder = listing < 0 ? NULL : fdopendir(listing);
    if (!folder)
        return false;
    *seen = false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (is_dot_entry(entry))
            continue;
        *seen = true;
        if (!remove_entry(top, fd, entry->d_name, depth))
            return false;
    }
    return true;
}

static bool remove_entry(int top, int parent, const char *name, int depth)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR && errno != EPERM)
        return false;
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
        return true;
    if (fchmodat(parent, name, 0700, 0) < 0 &&
        errno == ENOENT) /* a folder, as unlinkat just said, so no link is followed */
        return true;

    /* A deep folder moves up to the top for the next pass, which bounds descriptors and the stack. */
    if (depth >= REMOVE_DEPTH_MAX) {
        char moved[17];
        random_hex(moved, sizeof(moved) - 1);
        return renameat(parent, name, top, moved) == 0;
    }
    OWNED_FD int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    for (bool seen = true; fd >= 0 && seen;)
        if (!remove_children(top, fd, depth + 1, &seen))
            return false;
    return unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

bool folder_empty(const char *path, struct error *err)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || error_errno(err, "cannot empty %s", path);
    for (bool seen = true; seen;)
        if (!remove_children(fd, fd, 0, &seen))
            return error_errno(err, "cannot empty %s", path);
    return true;
}

bool remove_tree(const char *path, struct error *err)
{
    if (unlink(path) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR && errno != EPERM)
        return error_errno(err, "cannot remove %s", path);
    chmod(path, 0700);
    if (!folder_empty(path, err))
        return false;
    return rmdir(path) == 0 || errno == ENOENT || error_errno(err, "cannot remove %s", path);
}

void random_hex(char *out, size_t digits)
{
    for (size_t done = 0; done < digits;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom(out + done, digits - done, 0));
        if (got < 0)
            abort(); /* only a kernel older than 3.17, which no sandbox runs on */
        done += (size_t)got;
    }
    for (size_t i = 0; i < digits; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[digits] = '\0';
}

void raise_soft_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool write_failed(const char *folder, struct error *err)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return error_as(err, CODE_DISK_FULL, "the disk that holds %s is full; free some space and try again", folder);
    return error_errno(err, "cannot write in %s", folder);
}
