/* Answers the host's questions about a repository's files once the job has ended. The host knows what it packed and
 * what git ignores, and makes the patch: see attempt/changes.c. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>
#include <unistd.h>

#include "runtimes/guest/guest.h"

struct listing {
    struct guest *guest;
    struct strings skipped;
    struct buffer names;
    bool before_job; /* then it fills in `found_before`, and neither sends nor changes anything */
};

/* What the image, or an earlier step, had in the repository's folder. Sorted. */
static struct strings found_before;

/* Without the time of the last change, which `chown -R` sets. */
static char *describe(const char *path, const struct stat *about)
{
    return xasprintf("%o %ld %ld.%ld %s", about->st_mode & (S_IFMT | S_IXUSR), about->st_size, about->st_mtim.tv_sec,
                     about->st_mtim.tv_nsec, path);
}

static bool is_as_before(const char *path)
{
    struct stat about;
    OWNED_MEMORY char *now = found_before.count && lstat(path, &about) == 0 ? describe(path, &about) : NULL;
    return now && sorted_strings_contain(&found_before, now);
}

static void listing_cleanup(struct listing *listing)
{
    strings_cleanup(&listing->skipped);
    buffer_cleanup(&listing->names);
}

static bool send_names(struct listing *listing, struct error *err)
{
    struct buffer *names = &listing->names;
    const bool sent = !names->size || link_send(listing->guest, FRAME_FILE_DATA, names->data, names->size, err);
    buffer_consume(names, names->size);
    return sent;
}

static bool add_name(struct listing *listing, const char *path, const struct stat *about, struct error *err)
{
    if (listing->before_job) {
        OWNED_MEMORY char *description = describe(path, about);
        strings_add(&found_before, description);
        return true;
    }
    buffer_append(&listing->names, path, strlen(path) + 1);
    return listing->names.size < FRAME_PAYLOAD_MAX / 2 || send_names(listing, err);
}

/* A folder that cannot be read is listed like a file, so that the host can say what is missing from the patch. */
static bool list_below(struct listing *listing, const char *path, struct error *err)
{
    struct stat about;
    if (strings_contain(&listing->skipped, path) || lstat(*path ? path : ".", &about) < 0)
        return true;
    if (S_ISREG(about.st_mode) || S_ISLNK(about.st_mode))
        return add_name(listing, path, &about, err);
    if (!S_ISDIR(about.st_mode))
        return true;
    if ((about.st_mode & 0500) != 0500 && !listing->before_job)
        chmod(*path ? path : ".", about.st_mode | 0500);
    OWNED(strings) struct strings names = {0};
    if (strlen(path) > PATH_MAX / 2 || !folder_list(*path ? path : ".", &names, err))
        return add_name(listing, path, &about, err);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *inner = *path ? path_join(path, names.items[i]) : xstrdup(names.items[i]);
        if (strcasecmp(names.items[i], ".git") != 0 && !list_below(listing, inner, err))
            return false;
    }
    return true;
}

bool changes_list(struct guest *guest, const struct buffer *request, struct error *err)
{
    OWNED(listing) struct listing listing = {.guest = guest, .before_job = fields_text(request, "before_job")};
    fields_list(request, "skip", &listing.skipped);
    if (listing.before_job)
        strings_cleanup(&found_before);
    if (!list_below(&listing, fields_text(request, "folder"), err))
        return false;
    if (!listing.before_job)
        return send_names(&listing, err) && link_send(guest, FRAME_FILES_END, NULL, 0, err);
    strings_sort(&found_before);
    return true;
}

/* A regular file, or a link. */
struct source {
    unsigned mode; /* as git has it; 0 if it cannot be read */
    int64_t size_bytes;
    int fd;
    char target[PATH_MAX];
};

static void source_cleanup(struct source *source)
{
    fd_cleanup(&source->fd);
}

static void source_open(struct source *source, const char *path)
{
    struct stat about;
    if (lstat(path, &about) < 0)
        return;
    if (S_ISLNK(about.st_mode)) {
        source->size_bytes = readlink(path, source->target, sizeof(source->target));
        source->mode = source->size_bytes > 0 ? S_IFLNK : 0;
    } else if (S_ISREG(about.st_mode)) {
        if (!(about.st_mode & 0400))
            chmod(path, about.st_mode | 0400);
        source->fd = open(path, O_RDONLY | O_CLOEXEC);
        source->size_bytes = about.st_size;
        if (source->fd >= 0)
            source->mode = S_IFREG | (about.st_mode & S_IXUSR ? 0755 : 0644);
    }
}

static bool source_stream(const struct source *source, sink_fn *sink, void *context, struct error *err)
{
    if (source->fd < 0)
        return sink(context, source->target, (size_t)source->size_bytes, err);
    lseek(source->fd, 0, SEEK_SET);
    return fd_stream(source->fd, sink, context, err);
}

static bool hash_piece(void *sha256, const void *data, size_t size, struct error *err)
{
    (void)err;
    sha256_update(sha256, size, data);
    return true;
}

/* `stamp` is in FILE_STAMP_FORMAT. */
static bool has_stamp(const struct source *source, const char *stamp)
{
    OWNED_MEMORY char *start = xasprintf(FILE_STAMP_FORMAT, source->mode, source->size_bytes, "");
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    if (!starts_with(stamp, start) || !source_stream(source, hash_piece, &sha256, IGNORED_ERROR))
        return false;
    uint8_t digest[SHA256_DIGEST_SIZE];
    char hex[2 * SHA256_DIGEST_SIZE + 1] = "";
    sha256_digest(&sha256, sizeof(digest), digest);
    base16_encode_update(hex, sizeof(digest), digest);
    return same_text(stamp + strlen(start), hex);
}

static bool send_piece(void *guest, const void *data, size_t size, struct error *err)
{
    return !size || link_send(guest, FRAME_FILE_DATA, data, size, err);
}

bool changes_send(struct guest *guest, const struct buffer *request, struct error *err)
{
    OWNED(strings) struct strings paths = {0};
    OWNED(strings) struct strings stamps = {0};
    fields_list(request, "path", &paths);
    fields_list(request, "unless", &stamps);
    int64_t room_bytes = fields_number(request, "room_bytes", 0);
    for (size_t i = 0; i < paths.count && i < stamps.count; i++) {
        if (same_text(stamps.items[i], UNLESS_AS_BEFORE) && is_as_before(paths.items[i]))
            continue;
        OWNED(source) struct source source = {.fd = -1};
        source_open(&source, paths.items[i]);
        if (source.mode && has_stamp(&source, stamps.items[i]))
            continue;
        OWNED(buffer) struct buffer fields = {0};
        fields_add(&fields, "index", "%zu", i);
        fields_add(&fields, "mode", "%u", source.mode);
        fields_add(&fields, "size_bytes", "%" PRId64, source.mode ? source.size_bytes : 0);
        if (!link_send(guest, FRAME_FILE, fields.data, fields.size, err))
            return false;
        if (!source.mode)
            continue;
        room_bytes -= source.size_bytes;
        if (room_bytes < 0)
            break;
        if (!source_stream(&source, send_piece, guest, err))
            return false;
    }
    return link_send(guest, FRAME_FILES_END, NULL, 0, err);
}
