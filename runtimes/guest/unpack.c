#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/exact_tar.h"
#include "runtimes/guest/guest.h"

struct source {
    struct guest *guest;
    struct error *err;
    bool ended;
    bool broken;
};

static la_ssize_t next_piece(struct archive *tar, void *context, const void **data)
{
    (void)tar;
    struct source *source = context;
    struct frame frame = {0};
    while (!source->ended && frame.type != FRAME_PACK)
        source->ended = source->broken = !link_receive(source->guest, &frame, source->err);
    if (source->ended || !frame.size) {
        source->ended = true;
        return 0;
    }
    *data = frame.payload;
    return (la_ssize_t)frame.size;
}

static bool write_file(struct archive *tar, const char *path, mode_t mode, struct error *err)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    OWNED_FD int fd = open(path, flags, mode);
    if (fd < 0) { /* its folder is missing, or an earlier step left something there */
        OWNED_MEMORY char *parent = xstrdup(path);
        if (!make_folders(dirname(parent), 0755, err))
            return false;
        unlink(path);
        fd = open(path, flags, mode);
    }
    if (fd < 0)
        return error_errno(err, "cannot create %s", path);

    const void *data;
    size_t size;
    la_int64_t offset;
    int status;
    while ((status = archive_read_data_block(tar, &data, &size, &offset)) == ARCHIVE_OK)
        if (!write_all(fd, data, size))
            return error_errno(err, "cannot write %s", path);
    return status == ARCHIVE_EOF || error_set(err, "the pack is cut short in %s", path);
}

/* The pack has made its folder. */
static bool write_link(const char *path, const char *target, struct error *err)
{
    unlink(path);
    return (target && symlink(target, path) == 0) || error_errno(err, "cannot create the link %s", path);
}

static bool add_member(struct archive *tar, struct archive_entry *entry, struct error *err)
{
    OWNED_MEMORY char *path = place_of(archive_entry_pathname(entry));
    mode_t type = archive_entry_filetype(entry);
    return type == AE_IFDIR   ? make_folders(path, 0755, err)
           : type == AE_IFLNK ? write_link(path, archive_entry_symlink(entry), err)
                              : write_file(tar, path, archive_entry_perm(entry), err);
}

static bool extract(struct source *source, const char *state_folder, struct error *err)
{
    OWNED_FD int workspace = state_folder ? open(WORKSPACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    OWNED(extraction) struct extraction state = {.folder_fd = workspace, .prefix = ""};
    OWNED_MEMORY char *state_place = state_folder ? place_of(state_folder) : NULL;
    if (state_place && !make_folders(state_place, 0755, err))
        return false;
    OWNED(read_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    /* Names must arrive as the bytes that were packed: by default libarchive normalises Unicode. */
    archive_read_set_options(tar, "tar:compat-2x");
    if (archive_read_open(tar, source, NULL, next_piece, NULL) != ARCHIVE_OK)
        return error_set(err, "the pack is no tar: %s", archive_error_string(tar));

    for (;;) {
        struct archive_entry *entry;
        int status = archive_read_next_header(tar, &entry);
        if (status == ARCHIVE_EOF)
            return extraction_finish(&state, err);
        if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(entry))
            return error_set(err, "the pack is damaged: %s", archive_error_string(tar));
        bool is_state = state_folder && starts_with(archive_entry_pathname(entry), state_folder);
        if (!(is_state ? extraction_add(&state, tar, entry, err) : add_member(tar, entry, err)))
            return false;
    }
}

bool unpack(struct guest *guest, const char *state_folder, struct buffer *problem, struct error *err)
{
    struct source source = {.guest = guest, .err = err};
    struct error failure;
    if (!extract(&source, state_folder, &failure))
        buffer_add(problem, failure.message);
    for (const void *unused; !source.ended;)
        next_piece(NULL, &source, &unused);
    return !source.broken;
}
