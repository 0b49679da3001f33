#include "runtimes/backends/docker/local_image.h"

#include <string.h>

#include "jobs/base/units.h"
#include "runtimes/backends/docker/client.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/import.h"
#include "runtimes/images/reference.h"

#define SAVE_LIMIT_MS HOUR_MS
/* Where Podman files what it built. */
#define BUILT_HERE "localhost/"

/* Docker also finds an image by the start of its id, which no policy's pattern would bind. */
static bool has_name(const json_t *image, const char *full)
{
    OWNED(strings) struct strings names = {0};
    json_to_strings(json_object_get(image, "RepoTags"), &names);
    json_to_strings(json_object_get(image, "RepoDigests"), &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        OWNED_MEMORY char *as_given = reference_full(name, IGNORED_ERROR);
        OWNED_MEMORY char *as_built =
            starts_with(name, BUILT_HERE) ? reference_full(name + strlen(BUILT_HERE), IGNORED_ERROR) : NULL;
        if (same_text(as_given, full) || same_text(as_built, full))
            return true;
    }
    return false;
}

/* The image's id as "sha256:HEX", which the caller frees. *in_a_registry says whether it was pulled or pushed. */
static char *look_up(const char *full, int64_t *size_bytes, bool *in_a_registry, struct error *err)
{
    OWNED_MEMORY char *name = reference_short(full);
    OWNED(buffer) struct buffer text = {0};
    if (!docker_ask(&text, err, "image", "inspect", "--format={{json .}}", name))
        return NULL;
    OWNED(json) json_t *image = json_loads(buffer_text(&text), 0, NULL);
    const char *id = json_text_at(image, "Id");
    OWNED_MEMORY char *digest = id ? xasprintf("%s%s", strchr(id, ':') ? "" : "sha256:", id) : NULL;
    *size_bytes = json_integer_at(image, "Size", 0);
    /* Podman gives a digest to what it built too. */
    const char *first_digest = json_string_value(json_array_get(json_object_get(image, "RepoDigests"), 0));
    *in_a_registry = first_digest && !starts_with(first_digest, BUILT_HERE);
    if (reference_is_digest(digest) && has_name(image, full))
        return TAKE(digest);
    error_as(err, CODE_NOT_FOUND, "Docker has no image \"%s\"; `docker images` lists those that it has", name);
    return NULL;
}

/* By its id, as the name may have moved on since. */
static bool copy(const struct config *config, const struct import_plan *wanted, int64_t size_bytes,
                 const struct progress *progress, struct error *err)
{
    if (size_bytes > image_max_bytes(config))
        return error_invalid(err, "%s is larger than %s; raise `max_image_size` in config.yaml", wanted->source,
                             size_text(image_max_bytes(config)).text);
    progress_say(progress, "%s: copying it from Docker", wanted->name);
    OWNED(draft) struct draft scratch = DRAFT_NONE;
    if (!draft_begin(config, &scratch, err))
        return false;
    OWNED_MEMORY char *path = path_join(scratch.root, "saved.tar");
    struct import_plan plan = *wanted;
    plan.path = path;
    const char *const save[] = {"save", "--output", path, catalog_root_id(plan.digest), NULL};
    return (docker_run(NULL, SAVE_LIMIT_MS, NULL, save, err) || error_wrap(err, "cannot import %s", plan.source)) &&
           image_import(config, &plan, progress, err);
}

static char *source_of(const char *full)
{
    OWNED_MEMORY char *name = reference_short(full);
    return xasprintf(LOCAL_IMAGE_PREFIX "%s", name);
}

bool local_image_import(const struct config *config, const char *name, const char *theirs,
                        const struct progress *progress, struct error *err)
{
    int64_t size_bytes;
    bool in_a_registry;
    OWNED_MEMORY char *full = reference_full(theirs, err);
    OWNED_MEMORY char *id = full ? look_up(full, &size_bytes, &in_a_registry, err) : NULL;
    if (!id)
        return false;
    OWNED_MEMORY char *source = source_of(full);
    return copy(config, &(struct import_plan){.name = name, .source = source, .digest = id}, size_bytes, progress, err);
}

bool local_image_refresh(const struct config *config, const struct profile *profile, const struct progress *progress,
                         struct error *err)
{
    const char *name = profile->image;
    struct error refusal, ignored;
    OWNED_MEMORY char *full = same_text(name, IMAGE_HOST) ? NULL : reference_full(name, &ignored);
    if (!full)
        return true;
    const bool allowed = image_check_daemons_own(name, profile->policy, profile->image_pinned, &refusal);
    OWNED_MEMORY char *imported = source_of(full);
    OWNED_MEMORY char *copied = xasprintf("%s" IMAGE_COPIED_FOR_A_JOB, imported);
    OWNED(json) json_t *known = NULL;
    if (!catalog_find(config, full, &known, err))
        return false;
    const char *source = known ? json_text_at(known, "source") : copied;
    if ((known && !allowed) || !(same_text(source, imported) || same_text(source, copied)))
        return true;

    int64_t size_bytes;
    bool in_a_registry;
    OWNED_MEMORY char *id = look_up(full, &size_bytes, &in_a_registry, err);
    if (!id) /* a daemon that is away may have it, and a registry's image of that name must not take its place */
        return known || err->kind != ERROR_TRANSIENT;
    if (!allowed) { /* the registry's copy is pulled instead, if the policy allows that */
        *err = refusal;
        return in_a_registry;
    }
    if (same_text(json_text_at(known, "digest"), id))
        return true;
    OWNED_FD int turn = image_store_lock(config, full, progress, err);
    OWNED(json) json_t *meanwhile = NULL;
    return turn >= 0 && catalog_find(config, full, &meanwhile, err) &&
           (same_text(json_text_at(meanwhile, "digest"), id) ||
            copy(config, &(struct import_plan){.name = name, .source = source, .digest = id}, size_bytes, progress,
                 err));
}
