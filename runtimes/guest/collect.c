#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/exact_tar.h"
#include "jobs/packing/pack.h"
#include "runtimes/guest/guest.h"
#include "runtimes/guest/layer.h"

enum { NAME_MAX_BYTES = 1024 };

struct item {
    const char *path;
    const char *name; /* below the root */
    struct stat about;
};

typedef bool visit_fn(void *context, const struct item *item, struct error *err);

/* Visits everything but the folders that it enters, in the order of their names. */
static bool walk(const char *folder, const char *prefix, visit_fn *visit, void *context, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(folder, &names, err))
        return true;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(folder, names.items[i]);
        OWNED_MEMORY char *name = prefix ? path_join(prefix, names.items[i]) : xstrdup(names.items[i]);
        struct item item = {.path = path, .name = name};
        if (lstat(path, &item.about) < 0)
            continue;
        bool enter = S_ISDIR(item.about.st_mode) && strlen(name) < NAME_MAX_BYTES;
        mode_t needed = enter ? 0500 : S_ISREG(item.about.st_mode) ? 0400 : 0;
        if ((item.about.st_mode & needed) != needed)
            chmod(path, item.about.st_mode | needed);
        if (!(enter ? walk(path, name, visit, context, err) : visit(context, &item, err)))
            return false;
    }
    return true;
}

static char *stamp(const struct item *item)
{
    const struct stat *about = &item->about;
    return xasprintf("%lu %ld %ld.%ld %s", about->st_ino, about->st_size, about->st_ctim.tv_sec, about->st_ctim.tv_nsec,
                     item->name);
}

static bool add_stamp(void *context, const struct item *item, struct error *err)
{
    (void)err;
    OWNED_MEMORY char *text = stamp(item);
    strings_add(context, text);
    return true;
}

void collect_baseline(const char *path, struct strings *out)
{
    walk(path, NULL, add_stamp, out, IGNORED_ERROR);
    strings_sort(out);
}

struct collection {
    struct guest *guest;
    struct archive *tar;
    const struct strings *baseline;
    const char *skipped; /* a folder below the root, or NULL */
    bool file_only;      /* a root that is a folder gives nothing */
    int64_t room_bytes;
    int64_t room_files;
    struct error *err;
};

static la_ssize_t send_piece(struct archive *tar, void *context, const void *data, size_t size)
{
    (void)tar;
    struct collection *collection = context;
    return !size || link_send(collection->guest, FRAME_ARTIFACTS, data, size, collection->err) ? (la_ssize_t)size : -1;
}

static bool leave_out(struct collection *collection, const char *name, const char *why, struct error *err)
{
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "path", "%s", name);
    fields_add(&fields, "why", "%s", why);
    return link_send(collection->guest, FRAME_LEFT_OUT, fields.data, fields.size, err);
}

static bool write_data(void *tar, const void *data, size_t size, struct error *err)
{
    return archive_write_data(tar, data, size) >= 0 || error_set(err, "the host has gone");
}

static bool send_item(void *context, const struct item *item, struct error *err)
{
    struct collection *collection = context;
    if (path_is_within(item->name, collection->skipped))
        return true;
    OWNED_MEMORY char *text = stamp(item);
    if (sorted_strings_contain(collection->baseline, text))
        return true;
    if (--collection->room_files < 0)
        return collection->room_files < -1 || leave_out(collection, item->name, "count", err);
    if (strlen(item->name) >= NAME_MAX_BYTES)
        return leave_out(collection, item->name, "name", err);
    OWNED_FD int fd = S_ISREG(item->about.st_mode) ? open(item->path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return leave_out(collection, item->name, "type", err);
    if (item->about.st_size > collection->room_bytes)
        return leave_out(collection, item->name, "size", err);
    collection->room_bytes -= item->about.st_size;

    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, item->name);
    archive_entry_set_mode(entry, S_IFREG | (item->about.st_mode & S_IXUSR ? 0755 : 0644));
    archive_entry_set_size(entry, item->about.st_size);
    if (archive_write_header(collection->tar, entry) < ARCHIVE_WARN)
        return error_set(err, "cannot add %s to the artifacts", item->name);
    return fd_stream(fd, write_data, collection->tar, err);
}

static bool send_root(struct collection *collection, const char *path, struct error *err)
{
    const char *slash = strrchr(path, '/');
    struct item root = {.path = path, .name = slash ? slash + 1 : path};
    if (stat(path, &root.about) < 0)
        return true;
    if (!S_ISDIR(root.about.st_mode))
        return send_item(collection, &root, err);
    if (collection->file_only)
        return true;
    if ((root.about.st_mode & 0500) != 0500)
        chmod(path, root.about.st_mode | 0500);
    return walk(path, NULL, send_item, collection, err);
}

/* Those that exist as files, whatever else is beside them. */
static bool send_named(struct collection *collection, const struct strings *paths, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *named = paths->items[i];
        OWNED_MEMORY char *name = xasprintf("%s%s", *named == '/' ? ABSOLUTE_ARTIFACTS_FOLDER : "", named);
        OWNED_MEMORY char *path = place_of(named);
        struct item item = {.path = path, .name = name};
        if (stat(item.path, &item.about) == 0 && S_ISREG(item.about.st_mode) && !send_item(collection, &item, err))
            return false;
    }
    return true;
}

/* A tar's header needs the size first. Counting takes no room in the sandbox, as writing the layer to a file would. */
static bool send_layer(struct collection *collection, const char *name, const struct buffer *job, struct error *err)
{
    OWNED(strings) struct strings ignored = {0};
    fields_list(job, "layer_ignores", &ignored);
    for (size_t i = 0; i < ignored.count; i++)
        layer_ignore(ignored.items[i]);
    int64_t size_bytes;
    if (!layer_write(NULL, NULL, &size_bytes, err))
        return false;
    if (size_bytes > collection->room_bytes)
        return error_set(err,
                         "its layer is larger than `artifacts` allows; raise that under the policy's setup.limits");
    OWNED(tar_entry) struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0644);
    archive_entry_set_size(entry, size_bytes);
    if (archive_write_header(collection->tar, entry) < ARCHIVE_WARN)
        return error_set(err, "cannot add %s to the artifacts", name);
    collection->room_bytes -= size_bytes;
    return layer_write(write_data, collection->tar, &size_bytes, err);
}

bool collect(struct guest *guest, const char *path, const struct strings *baseline, const struct buffer *job,
             bool succeeded, struct error *err)
{
    struct collection collection = {
        .guest = guest,
        .baseline = baseline,
        .skipped = fields_text(job, "skip"),
        .file_only = fields_text(job, "file_only") != NULL,
        .room_bytes = fields_number(job, "artifacts_bytes", 0),
        .room_files = fields_number(job, "artifacts_files", 0),
        .err = err,
    };
    /* GNU tar's format carries a name as its bytes, whatever they are. */
    OWNED(tar_writer) struct archive *tar = collection.tar = archive_write_new();
    archive_write_set_format_gnutar(tar);
    archive_write_set_bytes_per_block(tar, 64 * 1024);
    archive_write_set_bytes_in_last_block(tar, 1);
    if (archive_write_open(tar, &collection, NULL, send_piece, NULL) != ARCHIVE_OK)
        return error_set(err, "cannot start the tar of %s", path);
    const char *layer = fields_text(job, "layer");
    if (layer && succeeded && !send_layer(&collection, layer, job, err))
        return false;
    OWNED(strings) struct strings named = {0};
    fields_list(job, "fetch", &named);
    return (named.count ? send_named(&collection, &named, err) : send_root(&collection, path, err)) &&
           archive_write_close(tar) == ARCHIVE_OK && link_send(guest, FRAME_ARTIFACTS, NULL, 0, err);
}
