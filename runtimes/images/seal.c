#include "runtimes/images/seal.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/blob.h"
#include "jobs/base/units.h"
#include "runtimes/images/rooted.h"

/* A seal is one line: the digest, a space and the stamp. */
enum { DIGEST_DIGITS = sizeof(struct digest) - 1 };

struct reading {
    const struct progress *progress;
    size_t top_size; /* of the sealed path */
    struct sha256_ctx state;
};

static bool add_bytes(void *context, const void *data, size_t size, struct error *err)
{
    struct reading *reading = context;
    sha256_update(&reading->state, size, data);
    return progress_continues(reading->progress, err);
}

static bool add_path(struct reading *reading, const char *path, struct error *err);

static bool add_folder(struct reading *reading, const char *path, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(path, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *child = path_join(path, names.items[i]);
        const char *inside = child + reading->top_size + 1;
        /* A runtime may make mount points in the workspace. The others count only by what they hold. */
        if (text_among(inside, kernel_folders) || same_text(inside, "workspace"))
            continue;
        bool (*add)(struct reading *, const char *, struct error *) =
            text_among(inside, mount_points) ? add_folder : add_path;
        if (!add(reading, child, err))
            return false;
    }
    return true;
}

static bool add_path(struct reading *reading, const char *path, struct error *err)
{
    struct stat about;
    if (lstat(path, &about) != 0)
        return error_errno(err, "cannot read %s", path);
    if (S_ISDIR(about.st_mode))
        return add_folder(reading, path, err);
    OWNED_MEMORY char *heading =
        xasprintf("%o %lld %s", about.st_mode & S_IFMT, (long long)about.st_size, path + reading->top_size);
    sha256_update(&reading->state, strlen(heading) + 1, (const uint8_t *)heading);
    if (S_ISLNK(about.st_mode)) {
        char target[PATH_MAX];
        ssize_t size = readlink(path, target, sizeof(target));
        if (size < 0)
            return error_errno(err, "cannot read %s", path);
        return add_bytes(reading, target, (size_t)size, err);
    }
    OWNED_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot read %s", path);
    return fd_stream(fd, add_bytes, reading, err);
}

/* The stamp is taken first, so that a change during the reading shows next time. */
static bool compute(const char *path, const struct progress *progress, struct buffer *line, struct error *err)
{
    OWNED(buffer) struct buffer stamp = {0};
    struct reading reading = {.progress = progress, .top_size = strlen(path)};
    file_append_stamp(&stamp, path);
    sha256_init(&reading.state);
    if (!add_path(&reading, path, err))
        return false;
    buffer_printf(line, "%s %s", digest_finish(&reading.state).hex, stamp.data);
    return true;
}

/* One that was cut short counts as missing. */
static bool read_seal(const char *path, struct buffer *line)
{
    OWNED_MEMORY char *seal = xasprintf("%s" SEAL_SUFFIX, path);
    return file_read(seal, KIB, line, IGNORED_ERROR) && line->size > DIGEST_DIGITS + 1 && ends_with(line->data, "\n");
}

static bool write_seal(const char *path, const struct buffer *line, struct error *err)
{
    OWNED_MEMORY char *seal = xasprintf("%s" SEAL_SUFFIX, path);
    return file_write(seal, line->data, line->size, 0600, err);
}

bool seal_make(const char *path, const struct progress *progress, struct error *err)
{
    OWNED(buffer) struct buffer line = {0};
    return compute(path, progress, &line, err) && write_seal(path, &line, err);
}

bool seal_check(const char *path, const struct progress *progress, enum seal_finding *out, struct error *err)
{
    OWNED(buffer) struct buffer recorded = {0};
    OWNED(buffer) struct buffer found = {0};
    *out = SEAL_MISSING;
    if (!read_seal(path, &recorded))
        return true;
    if (file_exists(path) && !compute(path, progress, &found, err))
        return false;
    *out = strncmp(recorded.data, buffer_text(&found), DIGEST_DIGITS) == 0 ? SEAL_INTACT : SEAL_BROKEN;
    if (*out == SEAL_BROKEN || is_real_folder(path) || same_text(recorded.data, found.data))
        return true;
    return write_seal(path, &found, err); /* the same content, with a new stamp */
}

bool seal_is_current(const char *path)
{
    OWNED(buffer) struct buffer recorded = {0};
    OWNED(buffer) struct buffer stamp = {0};
    file_append_stamp(&stamp, path);
    return read_seal(path, &recorded) && same_text(recorded.data + DIGEST_DIGITS + 1, stamp.data);
}

void seal_remove(const char *path)
{
    OWNED_MEMORY char *seal = xasprintf("%s" SEAL_SUFFIX, path);
    unlink(seal);
}
