#include "runtimes/sandbox/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "runtimes/sandbox/profile.h"

/* HOME/snapshots/KEY/ is locked while in use. It holds the runtime's files in image/, and one of these notes. */
#define SEAL "seal"       /* the stamps of those files, written last */
#define REFUSAL "refusal" /* why none could be made, so that every job does not try again */
/* Bounds how long a snapshot can hide a change that its key does not show, such as a `pip install` on the host. */
#define SNAPSHOT_LIFE_MS DAY_MS
#define REFUSAL_LIFE_MS HOUR_MS
#define LOCK_RETRY_MS 10

/* A snapshot holds the registers and the choices of one CPU. */
static void add_cpu(struct buffer *key)
{
    char text[8192] = "";
    OWNED_FD int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
        return;
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        if (starts_with(line, "model") || starts_with(line, "flags") || starts_with(line, "Features") ||
            starts_with(line, "CPU "))
            buffer_add(key, line);
}

static char *folder_for(const struct sandbox_order *order, struct error *err)
{
    OWNED(buffer) struct buffer key = {0};
    OWNED_MEMORY char *guest = program_helper("sandbatch-guest", err);
    if (!guest || !order->profile->backend->snapshot_key(order->worker, &key, err))
        return NULL;
    buffer_add(&key, profile_key(order->profile).hex);
    file_append_stamp(&key, guest);
    add_cpu(&key);
    return xasprintf("%s/snapshots/%.32s", order->worker->config->home, digest_of(key.data, key.size).hex);
}

static bool stamp_files(const char *image, struct buffer *stamps, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(image, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(image, names.items[i]);
        file_append_stamp(stamps, path);
    }
    return true;
}

static bool younger_than(const char *path, int64_t age_ms)
{
    struct stat about;
    return stat(path, &about) == 0 && clock_now_ms() - about.st_mtime * SECOND_MS < age_ms;
}

static bool read_note(const char *folder, const char *name, int64_t life_ms, struct buffer *text)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    return younger_than(path, life_ms) && file_read(path, 64 * KIB, text, IGNORED_ERROR);
}

static bool write_note(const char *folder, const char *name, const char *text, struct error *err)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    return file_write(path, text, strlen(text), 0600, err);
}

static bool take_checkpoint(const struct sandbox_order *order, const char *image, struct error *err)
{
    OWNED(outcome) struct outcome failure = outcome_blank();
    struct sandbox *box = sandbox_start(order, &failure);
    if (!box && failure.status == STATUS_OOM) /* the limit is part of the key, so the next try would end the same */
        return error_set(err, "%s", failure.reason);
    if (!box)
        return error_transient(err, "%s", failure.reason);
    bool taken = box->python_problem ? error_set(err, "the preloads cannot be imported: %s", box->python_problem)
                                     : order->profile->backend->checkpoint(box, image, err);
    sandbox_destroy(box, IGNORED_ERROR);
    return taken;
}

/* The seal must not reach the disk before what it vouches for. */
static bool make_durable(const char *image, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(image, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(image, names.items[i]);
        OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return error_errno(err, "cannot write %s", path);
    }
    return true;
}

static bool make(const struct sandbox_order *order, const char *folder, const char *image, struct error *err)
{
    OWNED(buffer) struct buffer stamps = {0};
    if (folder_empty(folder, err) && make_folders(image, 0700, err) && take_checkpoint(order, image, err) &&
        make_durable(image, err) && stamp_files(image, &stamps, err) &&
        write_note(folder, SEAL, buffer_text(&stamps), err))
        return true;
    folder_empty(folder, IGNORED_ERROR);
    if (err->kind != ERROR_TRANSIENT)
        write_note(folder, REFUSAL, err->message, IGNORED_ERROR);
    return false;
}

static bool still_wanted(const struct sandbox_order *order, struct error *err)
{
    return progress_continues(&(struct progress){.stop_fd = &order->stop_fd}, err);
}

/* Leaves the folder locked for reading, with a seal in it. It never blocks on the lock: the job may be cancelled, and
 * once another has made the snapshot, a stream of restores could keep a writer waiting for ever. */
static bool ensure(const struct sandbox_order *order, const char *folder, const char *image, int lock,
                   struct buffer *seal, struct error *err)
{
    OWNED(buffer) struct buffer refusal = {0};
    while (still_wanted(order, err)) {
        if (flock(lock, LOCK_SH | LOCK_NB) == 0) {
            if (read_note(folder, SEAL, SNAPSHOT_LIFE_MS, seal))
                return true;
            if (read_note(folder, REFUSAL, REFUSAL_LIFE_MS, &refusal))
                return error_set(err, "%s", buffer_text(&refusal));
            if (flock(lock, LOCK_EX | LOCK_NB) == 0) {
                if (!make(order, folder, image, err))
                    return false;
                flock(lock, LOCK_SH);
                return read_note(folder, SEAL, SNAPSHOT_LIFE_MS, seal) ||
                       error_set(err, "the new snapshot in %s has no recent seal", folder);
            }
        }
        if (errno != EWOULDBLOCK)
            return error_errno(err, "cannot lock %s", folder);
        flock(lock, LOCK_UN);
        clock_sleep_ms(LOCK_RETRY_MS);
    }
    return false;
}

static struct sandbox *restore(const struct sandbox_order *order, const char *image, const struct buffer *seal,
                               struct error *err)
{
    OWNED(buffer) struct buffer stamps = {0};
    if (!stamp_files(image, &stamps, err) || !same_text(stamps.data, seal->data)) {
        error_set(err, "the snapshot was damaged, and will be made again");
        return NULL;
    }
    struct sandbox_order from_image = *order;
    from_image.snapshot = image;
    OWNED(outcome) struct outcome failure = outcome_blank();
    struct sandbox *box = sandbox_start(&from_image, &failure);
    if (!box)
        error_set(err, "the snapshot could not be restored, and will be made again (%s)", failure.reason);
    return box;
}

struct sandbox *snapshot_start(const struct sandbox_order *order, struct error *why)
{
    if (!order->profile->backend->checkpoint) {
        error_set(why, "the %s runtime has no snapshots", order->profile->backend->name);
        return NULL;
    }
    if (order->profile->trace) {
        error_set(why, "a traced sandbox is never restored, as its trace would not know the processes in it");
        return NULL;
    }
    OWNED_MEMORY char *folder = folder_for(order, why);
    if (!folder || !make_folders(folder, 0700, why))
        return NULL;
    OWNED_FD int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_MEMORY char *image = path_join(folder, "image");
    OWNED_MEMORY char *seal_path = path_join(folder, SEAL);
    OWNED(buffer) struct buffer seal = {0};
    if (lock < 0)
        error_errno(why, "cannot open %s", folder);
    if (lock < 0 || !ensure(order, folder, image, lock, &seal, why))
        return NULL;
    struct sandbox *box = restore(order, image, &seal, why);
    if (!box && still_wanted(order, why)) /* a restore that was called off says nothing about the snapshot */
        unlink(seal_path);
    return box;
}

void snapshot_prune(const struct config *config)
{
    OWNED_MEMORY char *parent = path_join(config->home, "snapshots");
    OWNED(strings) struct strings names = {0};
    folder_list(parent, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *folder = path_join(parent, names.items[i]);
        OWNED_FD int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (lock >= 0 && !younger_than(folder, SNAPSHOT_LIFE_MS) && flock(lock, LOCK_EX | LOCK_NB) == 0)
            remove_tree(folder, IGNORED_ERROR);
    }
}
