#include "runtimes/backends/docker/image_upload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/units.h"
#include "runtimes/backends/docker/client.h"
#include "runtimes/images/folder_tar.h"
#include "runtimes/images/image_store.h"

#define IMAGE_PREFIX "sandbatch-root:"
/* Docker may still have the same image as an earlier release loaded it, without its owners. */
#define OWNERS_SUFFIX ".2"
#define VOLUME_PREFIX "sandbatch-guest-"
#define IMPORT_LIMIT_MS HOUR_MS

/* A note is a file with the name of the image or the volume. An empty one means that Docker may have lost it. */
enum note { NOTE_NONE, NOTE_UNVERIFIED, NOTE_THERE };

static enum note read_note(const struct daemon *daemon, const char *name)
{
    OWNED_MEMORY char *path = path_join(daemon->folder, name);
    struct stat info;
    return stat(path, &info) != 0 ? NOTE_NONE : info.st_size ? NOTE_THERE : NOTE_UNVERIFIED;
}

static bool write_note(const struct daemon *daemon, const char *name, enum note note, struct error *err)
{
    OWNED_MEMORY char *path = path_join(daemon->folder, name);
    return file_write(path, "\n", note == NOTE_THERE, 0600, err);
}

static bool read_guest(struct buffer *guest, char **volume, struct error *err)
{
    OWNED_MEMORY char *path = program_helper("sandbatch-guest", err);
    if (!path || !file_read(path, 64 * MIB, guest, err))
        return false;
    *volume = xasprintf(VOLUME_PREFIX "%.16s", digest_of(guest->data, guest->size).hex);
    return true;
}

static bool provide_image(const struct sandbox *box, const char *name, const struct progress *progress,
                          struct error *err)
{
    if (docker_ask(NULL, err, "image", "inspect", "--format", "{{.Id}}", name))
        return true;
    if (err->kind == ERROR_TRANSIENT)
        return false;
    if (box->image->digest) /* the host image's root loads too quickly to need a message */
        progress_say(progress, "%s: loading it into Docker", box->image->name);
    /* From a file, not a pipe: if we died between two entries, Docker would take the tar for complete. */
    OWNED_MEMORY char *path = path_join(box->folder, "root.tar");
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    bool loaded = folder_tar(box->image->root, true, sink_to_fd, &fd, err) &&
                  docker_run(NULL, IMPORT_LIMIT_MS, NULL, (const char *const[]){"import", path, name, NULL}, err);
    unlink(path);
    return loaded || error_wrap(err, "cannot load the image \"%s\" into Docker", box->image->name);
}

/* A volume can be written only through a container, which need not start. */
static bool fill_volume(const struct sandbox *box, const struct uploads *uploads, const struct buffer *guest,
                        struct error *err)
{
    OWNED_MEMORY char *copy = path_join(box->folder, "guest");
    OWNED_MEMORY char *mount = xasprintf("--mount=type=volume,source=%s,target=" GUEST_MOUNT, uploads->volume);
    OWNED_MEMORY char *label = xasprintf("--label=sandbatch.store=%s", box->worker->store_id);
    OWNED_MEMORY char *target = xasprintf("%s:" GUEST_IN_CONTAINER, box->name);
    if (!file_write(copy, guest->data, guest->size, 0755, err) || chmod(copy, 0755) != 0)
        return error_errno(err, "cannot write %s", copy);
    if (!docker_ask(NULL, err, "create", "--pull=never", "--network=none", "--name", box->name, label, mount,
                    uploads->image, GUEST_IN_CONTAINER))
        return error_wrap(err, "cannot give Docker the guest");
    if (!docker_ask(NULL, err, "cp", copy, target) || !docker_ask(NULL, err, "rm", box->name))
        return error_wrap(err, "cannot give Docker the guest");
    return true;
}

bool uploads_provide(const struct sandbox *box, const struct daemon *daemon, struct uploads *out, struct error *err)
{
    OWNED(buffer) struct buffer guest = {0};
    if (!read_guest(&guest, &out->volume, err))
        return false;
    out->image = xasprintf(IMAGE_PREFIX "%s%s", box->image->id,
                           box->image->digest && !box->image->lost_owners ? OWNERS_SUFFIX : "");
    struct progress progress = box->worker->progress;
    progress.stop_fd = box->stop_fd < 0 ? NULL : &box->stop_fd;

    const char *const names[] = {out->image, out->volume};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (read_note(daemon, names[i]) == NOTE_THERE)
            continue;
        OWNED_FD int turn = image_store_lock(box->worker->config, names[i], &progress, err);
        if (turn < 0)
            return false;
        enum note note = read_note(daemon, names[i]);
        if (note == NOTE_THERE)
            continue;
        /* Unverified until it is whole, in case we die first. */
        if (!write_note(daemon, names[i], NOTE_UNVERIFIED, err))
            return false;
        bool provided;
        if (names[i] == out->image)
            provided = provide_image(box, out->image, &progress, err);
        else if (note == NOTE_NONE && docker_ask(NULL, err, "volume", "inspect", out->volume))
            provided = true; /* it is left alone, as another home's containers may be starting from it */
        else
            provided = fill_volume(box, out, &guest, err);
        if (!provided)
            uploads_mark_unverified(out, daemon);
        if (!provided || !write_note(daemon, names[i], NOTE_THERE, err))
            return false;
    }
    return true;
}

void uploads_mark_unverified(const struct uploads *uploads, const struct daemon *daemon)
{
    write_note(daemon, uploads->image, NOTE_UNVERIFIED, IGNORED_ERROR);
    write_note(daemon, uploads->volume, NOTE_UNVERIFIED, IGNORED_ERROR);
}

void uploads_cleanup(struct uploads *uploads)
{
    free(uploads->image);
    free(uploads->volume);
    *uploads = (struct uploads){0};
}

/* "image" or "volume" for a note whose subject is no longer needed; else NULL. */
static const char *obsolete_kind(const struct config *config, const char *name, const char *current_volume)
{
    if (starts_with(name, VOLUME_PREFIX))
        return same_text(name, current_volume) ? NULL : "volume";
    if (!starts_with(name, IMAGE_PREFIX))
        return NULL;
    const char *tag = name + strlen(IMAGE_PREFIX);
    OWNED_MEMORY char *id = xstrndup(tag, strcspn(tag, "."));
    OWNED_MEMORY char *root = image_store_path(config, "roots", id);
    return file_exists(root) ? NULL : "image";
}

void docker_gc(const struct config *config)
{
    struct error err;
    OWNED_MEMORY char *folder = daemon_folder(config);
    OWNED_MEMORY char *volume = NULL;
    OWNED(strings) struct strings notes = {0};
    OWNED(buffer) struct buffer guest = {0};
    if (!folder_list(folder, &notes, &err) || !notes.count || !read_guest(&guest, &volume, &err))
        return;
    for (size_t i = 0; i < notes.count; i++) {
        const char *kind = obsolete_kind(config, notes.items[i], volume);
        OWNED_MEMORY char *path = path_join(folder, notes.items[i]);
        if (kind && (docker_ask(NULL, &err, kind, "rm", notes.items[i]) || docker_said_missing(err.message)))
            unlink(path);
    }
}
