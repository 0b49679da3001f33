#include "batch/worker/setups.h"

#include <stdlib.h>

#include "batch/worker/internal.h"
#include "runtimes/images/layered.h"
#include "runtimes/images/setup_root.h"
#include "runtimes/sandbox/profile.h"
#include "store/queue/setups.h"
#include "store/queue/stored_job.h"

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

/* A job's layers, with what is needed to read their tars. */
struct stored_layers {
    struct image_layers layers; /* first, so that it stands for the whole */
    struct store *store;
    struct stored_artifact *tars;
    size_t tar_count;
    char *base_digest;
};

static bool write_layer(void *context, size_t index, int fd, struct error *err)
{
    const struct stored_layers *stored = context;
    return store_stream_artifact(stored->store, &stored->tars[index], sink_to_fd, &fd, err);
}

void setups_free_layers(struct image_layers *layers)
{
    struct stored_layers *stored = (struct stored_layers *)layers;
    if (!stored)
        return;
    strings_cleanup(&layers->sha256s);
    free(stored->tars);
    free(stored->base_digest);
    free(stored);
}

/* The caller frees *out after a failure too. *id is then the set-up that could not be read. */
static bool read_layers(struct store *store, const struct spec *spec, const json_t *chain, struct image_layers **out,
                        int64_t *id, struct error *err)
{
    const json_t *steps = json_object_get(spec->layers, "steps");
    struct stored_layers *stored = xcalloc(1, sizeof(*stored));
    stored->store = store;
    stored->layers = (struct image_layers){.settings = json_object_get(spec->layers, "settings"),
                                           .is_for_root = spec->root,
                                           .is_for_a_layer = spec->builds_setup && spec->root,
                                           .write_tar = write_layer,
                                           .context = stored};
    *out = &stored->layers;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *setup = json_array_get(chain, (size_t)json_integer_value(json_array_get(steps, i)));
        struct digest sha256;
        *id = json_integer_at(setup, "id", 0);
        if (!store_setup_tar(store, *id, APPEND(stored->tars, stored->tar_count), &sha256, err))
            return false;
        strings_add(&stored->layers.sha256s, sha256.hex);
        if (i == 0)
            stored->layers.base_digest = stored->base_digest = xstrdup(json_text_at(setup, "image_digest"));
    }
    return true;
}

static bool add_to_profile(const struct slot *slot, struct profile *profile, int64_t *id, struct error *err)
{
    const struct spec *spec = slot->claim->spec;
    struct store *store = slot->worker->store;
    OWNED(json) json_t *chain = json_array();
    if ((spec->setup || spec->step) && !store_setup_chain(store, slot->claim->job_id, chain, err))
        return false;
    const bool makes_layer = spec->builds_setup && spec->root;
    if ((spec->layers || makes_layer) && !read_layers(store, spec, chain, &profile->layers, id, err))
        return false;
    const struct mount empty = {.target = SETUP_FOLDER, .size_bytes = spec->limits.disk_bytes, .executable = true};
    if (spec->builds_setup && !makes_layer)
        return profile_add_mount(profile, empty, err);

    /* The last set-up is mounted unless it is a layer of the image. */
    const json_t *last = json_array_get(chain, json_array_size(chain) - 1);
    *id = json_integer_at(last, "id", 0);
    const char *action = json_text_at(last, "action");
    return !last || (action && !same_text(action, "export")) || mount_stored(slot, *id, profile, err);
}

struct image *setups_open_image(const struct config *config, struct store *store, int64_t job_id, struct error *err)
{
    OWNED(stored_job) struct stored_job job = {0};
    OWNED(json) json_t *chain = json_array();
    struct image_layers *layers = NULL;
    struct image *image = NULL;
    int64_t setup_id;
    if (store_read_job(store, job_id, &job, err) && store_setup_chain(store, job_id, chain, err) &&
        read_layers(store, job.spec, chain, &layers, &setup_id, err))
        image = image_open_layered(config, job.spec->image, job.policy, layers, NULL, err);
    setups_free_layers(layers);
    return image;
}

bool setups_mount(const struct slot *slot, struct profile *profile, struct outcome *outcome)
{
    struct error err;
    int64_t id = 0;
    if (add_to_profile(slot, profile, &id, &err))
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
