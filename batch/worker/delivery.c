#include "batch/worker/delivery.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "batch/output/artifact_files.h"
#include "jobs/base/text.h"
#include "store/queue/outbox.h"
#include "store/queue/watch.h"

/* No job's folder has these names, as those are numbers. Only the holder of the lock on FOLDER/NAME uses them. */
#define PARTIAL ".partial"
#define LATEST "latest"

char *delivery_prepare(const char *path, struct error *err)
{
    OWNED_MEMORY char *folder = path_absolute(path, err);
    if (!folder)
        return NULL;
    OWNED_MEMORY char *inside = path_join(folder, ".");
    if (!*path || !text_is_valid(folder, strlen(folder)))
        error_invalid(err, "--deliver must name a folder, with a path in UTF-8");
    else if (!make_folders(folder, 0777, err) || access(inside, W_OK) != 0)
        error_invalid(err, "--deliver %s: %s; name a folder that can be written to", path, strerror(errno));
    else
        return TAKE(folder);
    return NULL;
}

/* A job's name may be any text. This makes it one part of a path, and not a hidden one. */
static char *folder_name(const char *name)
{
    struct buffer part = {0};
    for (const char *at = name; *at; at++)
        buffer_printf(&part, *at == '/' || (*at == '.' && at == name) ? "%%%02X" : "%c", *at);
    if (part.size <= NAME_MAX)
        return buffer_take(&part);
    OWNED_MEMORY char *whole = buffer_take(&part);
    int kept = 200;
    while ((whole[kept] & 0xc0) == 0x80) /* inside a character */
        kept--;
    return xasprintf("%.*s-%.16s", kept, whole, digest_of(name, strlen(name)).hex);
}

static bool remove_partial(int folder, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("/proc/self/fd/%d/" PARTIAL, folder);
    return remove_tree(path, err);
}

static bool write_copy(struct store *store, const struct stored_artifacts *artifacts, int folder, const char *id,
                       struct error *err)
{
    OWNED_FD int partial = subfolder_open(folder, PARTIAL, err);
    if (partial < 0)
        return false;
    for (size_t i = 0; i < artifacts->count; i++)
        if (!artifact_save(store, &artifacts->items[i], partial, true, err))
            return error_wrap(err, "%s", artifacts->items[i].path);
    return renameat(folder, PARTIAL, folder, id) == 0 || error_errno(err, "cannot make the folder %s", id);
}

/* Of all that is no folder, at any depth. A link, or a folder that cannot be read, counts as a file. */
static size_t count_files(int folder, const char *name)
{
    OWNED_MEMORY char *path = xasprintf("/proc/self/fd/%d/%s", folder, name);
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return SIZE_MAX;
    size_t count = 0;
    for (const FTSENT *entry; (entry = fts_read(walk));)
        count += entry->fts_info != FTS_D && entry->fts_info != FTS_DP;
    fts_close(walk);
    return count;
}

/* The job's folder is there already: from before a crash, or from another store's job with this id. */
static bool check_copy(struct store *store, const struct stored_artifacts *artifacts, int folder, const char *id,
                       struct error *err)
{
    bool same = count_files(folder, id) == artifacts->count;
    for (size_t i = 0; same && i < artifacts->count; i++) {
        OWNED_MEMORY char *path = path_join(id, artifacts->items[i].path);
        OWNED_FD int fd = openat(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        same = fd >= 0 && lseek(fd, 0, SEEK_END) == artifacts->items[i].size_bytes && lseek(fd, 0, SEEK_SET) == 0 &&
               store_stream_artifact(store, &artifacts->items[i], sink_compare_fd, &fd, err);
    }
    return same || error_set(err, "%s is there already, and holds other files than this job's; move it away", id);
}

/* Deliveries come in any order. A link to an id that this store does not know is from another store, and goes. */
static bool update_latest(struct store *store, int folder, int64_t job_id, const char *id, struct error *err)
{
    char target[32] = "";
    int64_t current = readlinkat(folder, LATEST, target, sizeof(target) - 1) > 0 ? strtoll(target, NULL, 10) : 0;
    if (current > job_id && store_check_id(store, current, err))
        return true;
    return (symlinkat(id, folder, PARTIAL) == 0 && renameat(folder, PARTIAL, folder, LATEST) == 0) ||
           error_errno(err, "cannot make the link " LATEST);
}

static bool write_into(struct store *store, const struct job_state *job, int folder, struct error *err)
{
    OWNED(stored_artifacts) struct stored_artifacts artifacts = {0};
    OWNED_MEMORY char *id = xasprintf("%" PRId64, job->id);
    if (TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) != 0)
        return error_errno(err, "cannot lock it");
    if (!remove_partial(folder, err) || !store_artifacts(store, job->id, 0, &artifacts, err))
        return false;
    bool exists = faccessat(folder, id, F_OK, 0) == 0;
    if ((exists ? check_copy : write_copy)(store, &artifacts, folder, id, err) &&
        (job->status != STATUS_SUCCEEDED || update_latest(store, folder, job->id, id, err)))
        return fsync(folder) == 0 || error_errno(err, "cannot write to it");
    struct error also;
    return remove_partial(folder, &also) ? false : error_wrap(err, PARTIAL " is left over");
}

bool delivery_write(struct store *store, int64_t job_id, const char *folder, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    if (!store_job_state(store, job_id, &job, err))
        return false;
    OWNED_FD int top = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return error_set(err, "%s: %s; mount it, or make the folder again", folder, strerror(errno));
    OWNED_MEMORY char *name = folder_name(job.name);
    OWNED_FD int named = subfolder_open(top, name, err);
    return (named >= 0 && write_into(store, &job, named, err)) || error_wrap(err, "%s/%s", folder, name);
}

static bool complete_job(struct store *store, int64_t job_id, const char *only, struct error *err)
{
    OWNED(strings) struct strings folders = {0};
    if (!store_outbox_folders(store, job_id, &folders, err))
        return false;
    for (size_t i = 0; i < folders.count; i++) {
        const struct outbox_entry entry = {job_id, OUTBOX_DELIVERY, folders.items[i]};
        if ((!only || same_text(only, entry.target)) &&
            !(delivery_write(store, job_id, entry.target, err) && store_outbox_done(store, &entry, err)))
            return error_set(err, "job %" PRId64 " has ended, and `sandbatch work` will deliver it when it can: %s",
                             job_id, err->message);
    }
    return true;
}

bool delivery_complete(struct store *store, const struct ids *ids, const char *only, struct error *err)
{
    for (size_t i = 0; i < ids->count; i++)
        if (!complete_job(store, ids->items[i], only, err))
            return false;
    return true;
}
