#include "runtimes/images/image.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/blob.h"
#include "jobs/base/text.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/host.h"
#include "runtimes/images/import.h"
#include "runtimes/images/reference.h"

enum { OPEN_TRIES = 4 };

/* Adds a hint to the failure of a pull, as a mistyped local name looks like a remote one. */
static bool refuse_missing(const struct config *config, const char *name, struct error *err)
{
    struct error cause = *err, ignored;
    OWNED(json) json_t *records = json_array();
    catalog_list(config, records, &ignored);
    struct suggestion nearest = {.word = name};
    suggestion_offer(&nearest, IMAGE_HOST);
    for (size_t i = 0; i < json_array_size(records); i++)
        suggestion_offer(&nearest, json_text_at(json_array_get(records, i), "name"));
    OWNED_MEMORY char *remedy = nearest.best
                                    ? xasprintf("did you mean \"%s\"?", nearest.best)
                                    : xasprintf("`sandbatch image import` or `image pull` adds an image; if Docker has "
                                                "it, run `sandbatch image import %s docker-daemon:%s`",
                                                name, name);
    error_format(err, cause.kind, 0, "the image \"%s\" is not here, and %.1500s; %s", name, cause.message, remedy);
    return false;
}

static bool hold_named(const struct config *config, struct image *image, const struct policy *policy,
                       const struct progress *progress, struct error *err)
{
    OWNED_MEMORY char *full = reference_full(image->name, err);
    if (!full)
        return false;
    /* The name can move to another root between reading it and holding the one that it named. */
    for (int tries = 0; tries < OPEN_TRIES; tries++) {
        OWNED(json) json_t *record = NULL;
        if (!catalog_find(config, full, &record, err))
            return false;
        if (!record) {
            if (!reference_may_be_pulled(full, policy, err) || !image_pull(config, image->name, false, progress, err))
                return refuse_missing(config, image->name, err);
            continue;
        }
        const char *digest = json_text_at(record, "digest");
        image->lock_fd = image_store_hold(config, catalog_root_id(digest));
        if (image->lock_fd < 0)
            continue;
        image->copied_for_a_job = ends_with(json_text_at(record, "source"), IMAGE_COPIED_FOR_A_JOB);
        image->digest = xstrdup(digest);
        image->id = xstrdup(catalog_root_id(digest));
        OWNED(json) json_t *facts = catalog_root_facts(config, image->id, err);
        json_to_strings(json_object_get(facts, "env"), &image->env);
        image->workdir = xstrdup(json_text_at(facts, "workdir"));
        image->settings.workdir = xstrdup(json_text_at(facts, "docker_workdir"));
        image->settings.user = xstrdup(json_text_at(facts, "docker_user"));
        image->has_triggers = json_is_true(json_object_get(facts, "has_triggers"));
        image->lost_owners = !json_is_true(json_object_get(facts, IMAGE_KEEPS_OWNERS));
        return facts != NULL;
    }
    return error_set(err, "the files of the image \"%s\" are gone, or were found damaged; import or pull it again",
                     image->name);
}

static void list_homes(struct image *image)
{
    static const char *const homes[] = {"/home", "/root"};
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        OWNED_MEMORY char *path = xasprintf("%s%s", image->root, homes[i]);
        OWNED(strings) struct strings names = {0};
        if (!folder_list(path, &names, IGNORED_ERROR) || names.count)
            strings_add(&image->homes, homes[i]);
    }
}

static bool hold_scratch(const struct config *config, struct image *image, struct error *err)
{
    image->id = xstrdup(digest_of(IMAGE_SCRATCH, strlen(IMAGE_SCRATCH)).hex);
    image->digest = xasprintf("sha256:%s", image->id);
    image->lock_fd = image_store_hold(config, image->id);
    OWNED(draft) struct draft draft = DRAFT_NONE;
    if (image->lock_fd < 0 && draft_begin(config, &draft, err))
        image->lock_fd = draft_publish(config, &draft, image->id, true, err);
    return image->lock_fd >= 0;
}

static void describe_root(const struct config *config, struct image *image)
{
    OWNED_MEMORY char *folder = image_store_path(config, "roots", image->id);
    image->root = path_join(folder, "root");
    if (image->digest)
        list_homes(image);
    for (size_t i = 0; i < image->hidden.count; i++)
        strings_addf(&image->stand_ins, "%s%s", image->root, image->hidden.items[i]);
}

void image_move_to_root(const struct config *config, struct image *image, const char *id, int lock_fd)
{
    fd_cleanup(&image->lock_fd);
    strings_cleanup(&image->homes);
    strings_cleanup(&image->stand_ins);
    free(image->root);
    free(image->id);
    image->id = xstrdup(id);
    image->lock_fd = lock_fd;
    describe_root(config, image);
}

static struct image *open_image(const struct config *config, const char *name, const struct policy *policy,
                                bool for_root, const struct progress *progress, struct error *err)
{
    OWNED(image) struct image *image = xcalloc(1, sizeof(*image));
    *image = (struct image){.name = xstrdup(name), .lock_fd = -1};
    bool held;
    if (same_text(name, IMAGE_HOST)) {
        held = host_image_hold(config, policy, for_root, image, err);
    } else if (same_text(name, IMAGE_SCRATCH)) {
        held = hold_scratch(config, image, err);
    } else {
        held = hold_named(config, image, policy, progress, err);
    }
    if (!held)
        return NULL;
    describe_root(config, image);
    return TAKE(image);
}

struct image *image_open(const struct config *config, const char *name, const struct policy *policy,
                         const struct progress *progress, struct error *err)
{
    return open_image(config, name, policy, false, progress, err);
}

struct image *image_open_for_root(const struct config *config, const char *name, const struct policy *policy,
                                  const struct progress *progress, struct error *err)
{
    return open_image(config, name, policy, true, progress, err);
}

bool image_check_daemons_own(const char *name, const struct policy *policy, bool pinned, struct error *err)
{
    OWNED_MEMORY char *full = reference_full(name, err);
    if (pinned || (full && policy_operator_set(policy, "images") && reference_may_be_pulled(full, policy, err)))
        return true;
    return error_as(err, CODE_NOT_PERMITTED,
                    "the image \"%s\" is the Docker daemon's own, which a manifest may not choose by itself; pass "
                    "--image %s, or list it under `images` in a policy of your own",
                    name, name);
}

struct image *image_share(struct image *image)
{
    if (image)
        image->sharers++;
    return image;
}

void image_close(struct image *image)
{
    if (!image || image->sharers-- > 0)
        return;
    fd_cleanup(&image->lock_fd);
    strings_cleanup(&image->binds);
    strings_cleanup(&image->hidden);
    strings_cleanup(&image->stand_ins);
    strings_cleanup(&image->env);
    strings_cleanup(&image->homes);
    image_settings_cleanup(&image->settings);
    free(image->workdir);
    free(image->root);
    free(image->id);
    free(image->digest);
    free(image->name);
    free(image);
}
