#include "batch/worker/delivery.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "batch/output/artifact_files.h"
#include "batch/worker/delivery_mount.h"
#include "jobs/base/text.h"
#include "store/queue/outbox.h"
#include "store/queue/watch.h"

/* No job's folder has these names, as those are numbers. Only the holder of the lock on FOLDER/NAME uses them. */
#define PARTIAL ".partial"
#define LATEST "latest"
#define NEW_LATEST ".latest"

static bool make_writable_folder(const char *folder, struct error *err)
{
    OWNED_MEMORY char *inside = path_join(folder, ".");
    if (make_folders(folder, 0777, err) && access(inside, W_OK) == 0)
        return true;
    return error_invalid(err, "--deliver %s: %s; name a folder that can be written to", folder, strerror(errno));
}

char *delivery_prepare(struct store *store, const char *path, struct error *err)
{
    OWNED_MEMORY char *folder = path_absolute(path, err);
    if (!folder)
        return NULL;
    if (!*path || !text_is_valid(folder, strlen(folder))) {
        error_invalid(err, "--deliver must name a folder, with a path in UTF-8");
        return NULL;
    }
    if (store && !delivery_mount_check(store, folder, err))
        return err->code == CODE_NOT_FOUND ? TAKE(folder) : NULL; /* The job runs, and its delivery waits. */
    if (!make_writable_folder(folder, err) || (store && !delivery_mount_remember(store, folder, err)))
        return NULL;
    return TAKE(folder);
}

static bool remove_partial(int folder, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("/proc/self/fd/%d/" PARTIAL, folder);
    unlinkat(folder, NEW_LATEST, 0);
    return remove_tree(path, err);
}

/* The name that `latest` links to. It is empty if there is no such link. */
struct latest {
    char name[64];
};

static struct latest read_latest(int folder)
{
    struct latest latest = {0};
    return readlinkat(folder, LATEST, latest.name, sizeof(latest.name) - 1) > 0 ? latest : (struct latest){0};
}

static bool link_latest(int folder, const char *name, struct error *err)
{
    if (symlinkat(name, folder, NEW_LATEST) != 0 || renameat(folder, NEW_LATEST, folder, LATEST) != 0)
        return error_errno(err, "cannot make the link " LATEST);
    return true;
}

/* Renames another store's folder with this id to ID.old-N. If `latest` linked to it, the link follows. */
static bool move_aside(int folder, const char *id, struct error *err)
{
    char name[64];
    int number = 0;
    do
        snprintf(name, sizeof(name), "%s.old-%d", id, ++number);
    while (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    if (renameat(folder, id, folder, name) != 0)
        return error_errno(err, "cannot move %s, which holds another store's files, out of the way", id);
    if (same_text(read_latest(folder).name, id))
        return link_latest(folder, name, err);
    return true;
}

static bool write_copy(const struct delivered_job *source, int folder, const char *id, struct error *err)
{
    const struct stored_artifacts *artifacts = source->artifacts;
    OWNED_FD int partial = subfolder_open(folder, PARTIAL, err);
    if (partial < 0)
        return false;
    for (size_t i = 0; i < artifacts->count; i++)
        if (!artifact_save(source->reader, &artifacts->items[i], artifacts->items[i].path, partial, true, err))
            return error_wrap(err, "%s", artifacts->items[i].path);
    if (faccessat(folder, id, F_OK, 0) == 0 && !move_aside(folder, id, err))
        return false;
    return renameat(folder, PARTIAL, folder, id) == 0 || error_errno(err, "cannot make the folder %s", id);
}

/* Counts the files at any depth. A link, or a folder that cannot be read, counts as a file. */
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

static bool holds_artifacts(const struct delivered_job *source, int folder, const char *id)
{
    const struct stored_artifacts *artifacts = source->artifacts;
    if (count_files(folder, id) != artifacts->count)
        return false;
    for (size_t i = 0; i < artifacts->count; i++) {
        OWNED_MEMORY char *path = path_join(id, artifacts->items[i].path);
        OWNED_FD int fd = openat(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        struct stat file;
        if (fd < 0 || fstat(fd, &file) != 0 || file.st_size != artifacts->items[i].size_bytes ||
            !source->reader.stream(source->reader.from, &artifacts->items[i], sink_compare_fd, &fd, IGNORED_ERROR))
            return false;
    }
    return true;
}

/* Sets `pending` and `was_made` in *out, if the job has a delivery to this folder. */
static bool find_delivery(struct store *store, int64_t job_id, const char *folder, struct delivery *out,
                          struct error *err)
{
    OWNED(deliveries) struct deliveries all = {0};
    if (store && !store_deliveries(store, job_id, &all, err))
        return false;
    for (size_t i = 0; i < all.count; i++)
        if (same_text(all.items[i].folder, folder))
            *out = (struct delivery){.pending = all.items[i].pending, .was_made = all.items[i].was_made};
    return true;
}

/* The job's folder may be there already: from before a crash, or from another store's job with this id. A restored
 * backup counts as another store, and gives out again the ids that came after it. */
static bool place_copy(const struct delivered_job *source, const char *top, int folder, const char *id,
                       struct error *err)
{
    struct delivery delivery = {0};
    if (faccessat(folder, id, F_OK, 0) == 0) {
        if (holds_artifacts(source, folder, id))
            return true;
        if (!find_delivery(source->store, source->job->id, top, &delivery, err))
            return false;
    }
    if (delivery.was_made) /* and somebody has changed the files since */
        return error_set(err, "%s is there already, and holds other files than this job's; move it away", id);
    return write_copy(source, folder, id, err);
}

/* Deliveries come in any order, so the link stays if it leads to a later success that this store delivers here. */
static bool update_latest(struct store *store, const struct job_state *job, const char *top, int folder, const char *id,
                          struct error *err)
{
    const struct latest latest = read_latest(folder);
    char *end;
    const int64_t linked_id = strtoll(latest.name, &end, 10);
    struct delivery delivery = {0};
    OWNED(job_state) struct job_state linked = {0};
    if (linked_id > job->id && !*end && !find_delivery(store, linked_id, top, &delivery, err))
        return false;
    if ((delivery.pending || delivery.was_made) && !store_job_state(store, linked_id, &linked, err))
        return false;
    if (same_text(linked.name, job->name) && linked.status == STATUS_SUCCEEDED)
        return true;
    return link_latest(folder, id, err);
}

/* `folder` is TOP/NAME. */
static bool write_into(const struct delivered_job *source, const char *top, int folder, struct error *err)
{
    const struct job_state *job = source->job;
    OWNED_MEMORY char *id = xasprintf("%" PRId64, job->id);
    if (TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) != 0)
        return error_errno(err, "cannot lock it");
    if (!remove_partial(folder, err))
        return false;
    if (!place_copy(source, top, folder, id, err)) {
        struct error also;
        if (!remove_partial(folder, &also))
            error_prefix(err, PARTIAL " is left over");
        return false;
    }
    if (job->status == STATUS_SUCCEEDED && !update_latest(source->store, job, top, folder, id, err))
        return false;
    return fsync(folder) == 0 || error_errno(err, "cannot write to it");
}

bool delivery_write_job(const struct delivered_job *source, const char *folder, struct error *err)
{
    OWNED_FD int top = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return error_set(err, "%s: %s; mount it, or make the folder again", folder, strerror(errno));
    if (source->store && !delivery_mount_check(source->store, folder, err))
        return false;
    OWNED_MEMORY char *name = folder_name(source->job->name);
    OWNED_FD int named = subfolder_open(top, name, err);
    if (named < 0 || !write_into(source, folder, named, err))
        return error_wrap(err, "%s/%s", folder, name);
    return true;
}

static bool read_from_store(void *store, const struct stored_artifact *artifact, sink_fn *sink, void *context,
                            struct error *err)
{
    return store_stream_artifact(store, artifact, sink, context, err);
}

bool delivery_write(struct store *store, int64_t job_id, const char *folder, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    OWNED(stored_artifacts) struct stored_artifacts artifacts = {0};
    if (!store_job_state(store, job_id, &job, err) || !store_artifacts(store, job_id, 0, &artifacts, err))
        return false;
    const struct delivered_job source = {&job, &artifacts, {read_from_store, store}, store};
    return delivery_write_job(&source, folder, err) && delivery_mount_remember(store, folder, err);
}

static bool complete_job(struct store *store, int64_t job_id, const char *only, struct error *err)
{
    OWNED(deliveries) struct deliveries all = {0};
    if (!store_deliveries(store, job_id, &all, err))
        return false;
    for (size_t i = 0; i < all.count; i++) {
        const struct outbox_entry entry = {job_id, OUTBOX_DELIVERY, all.items[i].folder};
        if (!all.items[i].pending || (only && !same_text(only, entry.target)))
            continue;
        if (!delivery_write(store, job_id, entry.target, err) || !store_outbox_done(store, &entry, err))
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

bool delivery_describe(struct store *store, int64_t job_id, json_t *record, bool *complete, struct error *err)
{
    OWNED(deliveries) struct deliveries all = {0};
    if (!store_deliveries(store, job_id, &all, err))
        return false;
    OWNED_MEMORY char *name = folder_name(json_text_at(record, "name"));
    json_t *list = json_array();
    *complete = true;
    for (size_t i = 0; i < all.count; i++) {
        const struct delivery *delivery = &all.items[i];
        OWNED_MEMORY char *path = xasprintf("%s/%s/%" PRId64, delivery->folder, name, job_id);
        json_array_append_new(list, json_pack("{sb so ss?}", "delivered", !delivery->pending, "path",
                                              json_lossy_text(path), "error", delivery->failure));
        *complete &= !delivery->pending;
    }
    json_object_set_new(record, "deliveries", list);
    return true;
}
