#include "batch/worker/setups.h"

#include "batch/worker/internal.h"
#include "runtimes/images/setup_root.h"
#include "runtimes/sandbox/profile.h"
#include "store/queue/setups.h"

struct stored_tar {
    struct store *store;
    struct stored_artifact artifact;
};

static bool write_tar(void *context, int fd, struct error *err)
{
    const struct stored_tar *tar = context;
    return store_stream_artifact(tar->store, &tar->artifact, sink_to_fd, &fd, err);
}

static bool mount_stored(const struct slot *slot, int64_t id, struct profile *profile, struct error *err)
{
    const struct worker *worker = slot->worker;
    struct stored_tar tar = {.store = worker->store};
    struct digest sha256;
    struct progress progress = worker->owner->context.progress;
    progress.stop_fd = &slot->stop_fd;
    if (!store_setup_tar(worker->store, id, &tar.artifact, &sha256, err) ||
        !(profile->setup = setup_root_open(worker->config, sha256.hex, &progress, write_tar, &tar, err)))
        return false;
    /* Node looks for an ES module only in the node_modules of the folders above the script. */
    const struct strings *modules = &profile->setup->binds;
    return profile_add_mount(profile,
                             (struct mount){.target = SETUP_FOLDER, .source = profile->setup->root, .executable = true},
                             err) &&
           (!modules->count ||
            profile_add_mount(
                profile, (struct mount){.target = "/node_modules", .source = modules->items[0], .executable = true},
                err));
}

bool setups_mount(const struct slot *slot, struct profile *profile, struct outcome *outcome)
{
    const struct spec *spec = slot->claim->spec;
    const struct mount empty = {.target = SETUP_FOLDER, .size_bytes = spec->limits.disk_bytes, .executable = true};
    struct error err;
    int64_t id = 0;
    if (spec->builds_setup
            ? profile_add_mount(profile, empty, &err)
            : !(spec->setup || spec->step) || (store_setup_of(slot->worker->store, slot->claim->job_id, &id, &err) &&
                                               (!id || mount_stored(slot, id, profile, &err))))
        return true;
    outcome->transient = err.kind == ERROR_TRANSIENT;
    outcome_set(outcome, STATUS_ERROR, REASON_SETUP_FAILED, "its set-up, job %lld, cannot be used: %s%s", (long long)id,
                err.message,
                outcome->transient ? "" : "; after `sandbatch setup rm`, the next submission builds it again");
    return false;
}

bool setups_prune(const struct config *config, struct store *store, struct error *err)
{
    OWNED(strings) struct strings kept = {0};
    return store_setup_digests(store, &kept, err) && setup_roots_prune(config, &kept, err);
}
