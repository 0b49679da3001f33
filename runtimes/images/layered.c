#include "runtimes/images/layered.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/blob.h"
#include "jobs/base/environment.h"
#include "runtimes/guest/layer.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/import.h"
#include "runtimes/images/layer.h"
#include "runtimes/images/reference.h"
#include "runtimes/images/rooted.h"
#include "runtimes/images/setup_root.h"

/* Fills the folder `to` with hard links to the files of `from`. A layer replaces files and never writes in one. */
static bool link_tree(const char *from, const char *to, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(from, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *source = path_join(from, names.items[i]);
        OWNED_MEMORY char *target = path_join(to, names.items[i]);
        struct stat about;
        if (lstat(source, &about) != 0)
            return error_errno(err, "cannot read %s", source);
        if (!S_ISDIR(about.st_mode)) {
            if (linkat(AT_FDCWD, source, AT_FDCWD, target, 0) != 0)
                return error_errno(err, "cannot link %s", target);
            continue;
        }
        if (mkdir(target, 0700) != 0)
            return error_errno(err, "cannot make %s", target);
        if (!link_tree(source, target, err))
            return false;
        (void)!chown(target, about.st_uid, about.st_gid); /* without privileges every file is ours already */
        if (chmod(target, about.st_mode & 07777) != 0)
            return error_errno(err, "cannot change %s", target);
        utimensat(AT_FDCWD, target, (struct timespec[]){about.st_mtim, about.st_mtim}, 0);
    }
    return true;
}

struct layering {
    const struct config *config;
    const struct image *base;
    const struct image_layers *layers;
    const struct progress *progress;
};

/* Of the root with the first `count` layers. It starts as the id of the last layer's set-up does, and is pruned with
 * it. A temporary one has the boot's id in it, so that one cut short by a power failure is never used. */
static char *root_id(const struct layering *layering, size_t count, bool temporary)
{
    OWNED(buffer) struct buffer facts = {0};
    struct error ignored;
    char *const *sha256s = layering->layers->sha256s.items;
    buffer_add(&facts, layering->base->id);
    for (size_t i = 0; i < count; i++)
        buffer_add(&facts, sha256s[i]);
    if (temporary)
        file_read("/proc/sys/kernel/random/boot_id", 64, &facts, &ignored);
    return xasprintf(SETUP_ID_PREFIX "%s-%.32s%s", sha256s[count - 1], digest_of(facts.data, facts.size).hex,
                     temporary ? TEMPORARY_ID_SUFFIX : "");
}

/* Starts the draft from the root that has the most of the layers already, and sets *count to how many that is. */
static bool start_draft(const struct layering *layering, const struct draft *draft, size_t *count, int64_t *size_bytes,
                        struct error *err)
{
    for (*count = layering->layers->sha256s.count;; --*count) {
        OWNED_MEMORY char *id = *count ? root_id(layering, *count, true) : xstrdup(layering->base->id);
        OWNED_FD int held = *count ? image_store_hold(layering->config, id) : -1;
        if (*count && held < 0)
            continue;
        OWNED_MEMORY char *folder = image_store_path(layering->config, "roots", id);
        OWNED_MEMORY char *root = *count ? path_join(folder, "root") : xstrdup(layering->base->root);
        *size_bytes = catalog_root_size(layering->config, id);
        if (!link_tree(root, draft->root, err))
            return false;
        bool removed;
        fd_cleanup(&held);
        return !*count || image_store_remove(layering->config, id, &removed, err); /* its step is over */
    }
}

static bool add_layer(const struct layering *layering, size_t index, struct stack *stack, struct error *err)
{
    const struct image_layers *layers = layering->layers;
    struct tar_digests digests;
    OWNED_FD int tar = file_anonymous(layering->config->tmp_folder, err);
    if (tar < 0 || !layers->write_tar(layers->context, index, tar, err))
        return false;
    lseek(tar, 0, SEEK_SET);
    return stack_unpack(stack, tar, &digests, err) && stack_merge(stack, err);
}

static bool write_facts(const struct draft *draft, json_t *taken, struct error *err)
{
    OWNED(json) json_t *facts = taken;
    OWNED_MEMORY char *path = path_join(draft->folder, IMAGE_FACTS_FILE);
    return json_write_file(path, facts, err);
}

/* The runtime mounts the host's folders over the root's own, so the guest needs those at another path. */
static bool link_covered_folders(const struct draft *draft, struct error *err)
{
    OWNED_MEMORY char *all = xasprintf("%s" OWN_FILES_FOLDER, draft->root);
    if (!remove_tree(all, err))
        return false;
    for (size_t i = 0; i < draft->binds->count; i++) {
        OWNED_MEMORY char *own = rooted_path(draft->root, draft->binds->items[i], true, err);
        OWNED_MEMORY char *copy = xasprintf("%s%s/", all, draft->binds->items[i]);
        if (!own || !rooted_make_parents(copy, err))
            return false;
        if (!same_text(own + strlen(draft->root), draft->binds->items[i]))
            return error_invalid(err, "a package has replaced %s, which the host image needs", draft->binds->items[i]);
        if (!link_tree(own, copy, err))
            return false;
    }
    return true;
}

static int make_root(const struct layering *layering, const char *id, bool temporary, struct error *err)
{
    const struct config *config = layering->config;
    OWNED(draft) struct draft draft = DRAFT_NONE;
    size_t done;
    int64_t size_bytes;
    if (!draft_begin(config, &draft, err) || !start_draft(layering, &draft, &done, &size_bytes, err))
        return -1;
    draft.binds = &layering->base->binds;
    OWNED_MEMORY char *upper = path_join(draft.folder, "layer");
    OWNED(stack)
    struct stack stack = {
        draft.root, upper, image_max_bytes(config), layering->progress, .keeps_owners = true, .size_bytes = size_bytes};
    for (size_t i = done; i < layering->layers->sha256s.count; i++)
        if (!add_layer(layering, i, &stack, err))
            return -1;
    stack_finish(&stack);
    if (!link_covered_folders(&draft, err) ||
        !write_facts(&draft, json_pack("{sI}", "size_bytes", (json_int_t)stack.size_bytes), err))
        return -1;
    return draft_publish(config, &draft, id, !temporary, err);
}

/* Strangers' code made the layer. The runtime follows these paths on the host, so none may lead through a link. */
static bool check_stand_ins(const struct image *image, struct error *err)
{
    OWNED_MEMORY char *root = image->hidden.count ? realpath(image->root, NULL) : NULL;
    for (size_t i = 0; i < image->hidden.count; i++) {
        OWNED_MEMORY char *expected = xasprintf("%s%s", root ? root : "", image->hidden.items[i]);
        OWNED_MEMORY char *real = realpath(image->stand_ins.items[i], NULL);
        if (!same_text(real, expected))
            return error_invalid(err, "a package has replaced %s, which the host image needs", image->hidden.items[i]);
    }
    return true;
}

static bool lay_over(struct image *image, const struct layering *layering, struct error *err)
{
    const struct config *config = layering->config;
    const struct image_layers *layers = layering->layers;
    if (layers->base_digest && !same_text(layers->base_digest, image->digest))
        return error_invalid(err,
                             "the image \"%s\" has been replaced since this job's layers were built on it; submit "
                             "the manifest again",
                             image->name);
    const bool temporary = layers->is_for_a_layer || !image->digest;
    OWNED_MEMORY char *id = root_id(layering, layers->sha256s.count, temporary);
    int held = image_store_hold(config, id);
    OWNED_FD int turn = held < 0 ? image_store_lock(config, id, layering->progress, err) : -1;
    if (turn >= 0) /* another process may have made it meanwhile */
        held = image_store_hold(config, id);
    if (turn >= 0 && held < 0)
        held = make_root(layering, id, temporary, err);
    if (held < 0)
        return false;
    image_move_to_root(config, image, id, held);
    image->covers_binds = image->binds.count;
    return check_stand_ins(image, err);
}

static bool apply_settings(struct image *image, const json_t *lines, struct error *err)
{
    struct image_settings *settings = &image->settings;
    strings_extend(&settings->env, (const char *const *)image->env.items);
    if (!environment_get(&settings->env, "PATH"))
        strings_add(&settings->env, "PATH=" IMAGE_DEFAULT_PATH);
    if (!image_settings_apply_all(settings, lines, err))
        return false;
    environment_merge(&image->env, &settings->env);
    free(image->workdir);
    image->workdir = same_text(settings->workdir, "/") ? NULL : xstrdup(settings->workdir);
    return true;
}

struct image *image_open_layered(const struct config *config, const char *name, const struct policy *policy,
                                 const struct image_layers *layers, const struct progress *progress, struct error *err)
{
    OWNED(image)
    struct image *image = layers->is_for_root ? image_open_for_root(config, name, policy, progress, err)
                                              : image_open(config, name, policy, progress, err);
    if (!image)
        return NULL;
    if (layers->sha256s.count && !lay_over(image, &(struct layering){config, image, layers, progress}, err))
        return NULL;
    if (layers->settings && image->has_triggers) {
        error_invalid(err, "the image \"%s\" has ONBUILD instructions, which are not supported; start from another",
                      name);
        return NULL;
    }
    return !layers->settings || apply_settings(image, layers->settings, err) ? TAKE(image) : NULL;
}

bool image_keep_as(const struct config *config, const struct image *image, const char *name, const char *source,
                   struct error *err)
{
    OWNED_MEMORY char *full = reference_full(name, err);
    OWNED(draft) struct draft draft = DRAFT_NONE;
    if (!full || !draft_begin(config, &draft, err) || !link_tree(image->root, draft.root, err))
        return false;
    json_t *facts = json_pack("{so ss* ss* ss* sI sb ss}", "env", json_from_strings(&image->env), "workdir",
                              image->workdir, "docker_workdir", image->workdir, "docker_user", image->settings.user,
                              "size_bytes", (json_int_t)catalog_root_size(config, image->id), IMAGE_KEEPS_OWNERS,
                              !image->lost_owners, "built_as", image->id);
    OWNED_MEMORY char *text = json_compact(facts);
    OWNED_MEMORY char *digest = xasprintf("sha256:%s", digest_of(text, strlen(text)).hex);
    if (!write_facts(&draft, facts, err))
        return false;
    OWNED_FD int held = draft_publish(config, &draft, catalog_root_id(digest), true, err);
    return held >= 0 && catalog_add(config, full, digest, source, err);
}
