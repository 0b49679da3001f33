#include "runtimes/images/import.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/units.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/folder_tar.h"
#include "runtimes/images/layer.h"
#include "runtimes/images/layout.h"
#include "runtimes/images/reference.h"
#include "runtimes/images/rooted.h"

int64_t image_max_bytes(const struct config *config)
{
    return json_integer_at(config->json, "max_image_size", 10 * GIB);
}

static bool check_digest(const char *expected, struct digest found, struct error *err)
{
    return !expected || same_text(catalog_root_id(expected), found.hex) ||
           error_invalid(err, "wrong digest: it should be %s, but is sha256:%s", expected, found.hex);
}

/* The file is checked before it is parsed, and again as it is, in case it changed in between. */
static bool add_layer(struct stack *stack, const struct layout_layer *layer, struct error *err)
{
    OWNED_FD int fd = layout_open(layer->path, err);
    if (fd < 0)
        return false;
    if (layer->stored_digest) {
        struct sha256_ctx state;
        sha256_init(&state);
        if (!fd_stream(fd, sink_to_sha256, &state, err) ||
            !check_digest(layer->stored_digest, digest_finish(&state), err))
            return false;
        lseek(fd, 0, SEEK_SET);
    }
    struct tar_digests digests;
    if (!stack_unpack(stack, fd, &digests, err))
        return false;
    if (!check_digest(layer->stored_digest, digests.stored, err) ||
        !check_digest(layer->plain_digest, digests.plain, err))
        return false;
    return stack_merge(stack, err);
}

static bool add_layout(struct stack *stack, const char *folder, const struct import_plan *plan, struct layout *layout,
                       struct error *err)
{
    if (!layout_read(folder, plan->pick ? plan->pick : plan->name, layout, err))
        return false;
    for (size_t i = 0; i < layout->layer_count; i++) {
        progress_say(stack->progress, "%s: unpacking layer %zu of %zu", plan->name, i + 1, layout->layer_count);
        if (!add_layer(stack, &layout->layers[i], err))
            return error_wrap(err, "layer %zu", i + 1);
    }
    return true;
}

static int stop_at_program(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)place;
    if (type != FTW_F || !(status->st_mode & S_IXUSR))
        return 0;
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    char magic[4];
    return fd >= 0 && read_full(fd, magic, sizeof(magic)) == sizeof(magic) && memcmp(magic, "\177ELF", 4) == 0;
}

/* A root has a compiled program somewhere, or at least an /etc: a job may bring a static program of its own. */
static bool check_is_root(const char *folder, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(folder, &names, err))
        return false;
    OWNED_MEMORY char *only = names.count == 1 ? path_join(folder, names.items[0]) : NULL;
    if (only && is_real_folder(only) && folder_has(only, "usr") && folder_has(only, "bin"))
        return error_invalid(err, "it is no root file system, but its folder \"%.100s\" is; import that",
                             names.items[0]);
    const bool has_recipe = folder_has(folder, "Dockerfile") || folder_has(folder, "Containerfile");
    if (has_recipe && !folder_has(folder, "usr") && !folder_has(folder, "bin/sh"))
        return error_invalid(err,
                             "it is no root file system, but a Dockerfile's folder; run `sandbatch image build` on it");
    if (!folder_has(folder, "etc") && nftw(folder, stop_at_program, 16, FTW_PHYS) == 0)
        return error_invalid(err, "it is no root file system, as it holds no compiled program such as /bin/sh; to give "
                                  "jobs these files, list them under `code` or `inputs`");
    return true;
}

/* What a tar is shows only once it is unpacked, since a pipe cannot be read twice. */
static bool add_tar(struct stack *stack, int fd, const struct import_plan *plan, struct layout *layout,
                    struct error *err)
{
    struct tar_digests digests;
    if (!stack_unpack(stack, fd, &digests, err))
        return false;
    if (stack->size_bytes == 0)
        return error_invalid(err, "it holds no files");
    if (!stack->ended_properly)
        return error_invalid(err, "it is truncated: the tar has no end marker");
    if (!layout_is_in(stack->upper)) {
        layout->digest = xasprintf("sha256:%s", digests.plain.hex);
        return check_is_root(stack->upper, err) && stack_merge(stack, err);
    }
    OWNED_MEMORY char *folder = xasprintf("%s-layout", stack->upper);
    if (rename(stack->upper, folder) != 0)
        return error_errno(err, "cannot move %s", stack->upper);
    struct stack fresh = {stack->root, stack->upper, stack->max_bytes, stack->progress, .keeps_owners = true};
    stack_cleanup(stack);
    *stack = fresh;
    return add_layout(stack, folder, plan, layout, err) && remove_tree(folder, err);
}

struct bounded_file {
    int fd;
    int64_t left_bytes;
};

static bool write_bounded(void *context, const void *data, size_t size, struct error *err)
{
    struct bounded_file *file = context;
    if ((file->left_bytes -= (int64_t)size) < 0)
        return error_invalid(err, "the folder holds more than `max_image_size` in config.yaml allows");
    return sink_to_fd(&file->fd, data, size, err);
}

/* By way of a tar, so that it gets a digest and the same treatment. */
static int open_folder_as_tar(const struct config *config, const char *folder, struct error *err)
{
    if (same_text(folder, "/") || path_is_within(config->home, folder)) {
        error_invalid(err, "it holds the home folder %s, which jobs must not see", config->home);
        return -1;
    }
    OWNED_FD int fd = file_anonymous(config->tmp_folder, err);
    struct bounded_file file = {fd, image_max_bytes(config)};
    if (fd < 0 || !folder_tar(folder, false, write_bounded, &file, err))
        return -1;
    lseek(fd, 0, SEEK_SET);
    return TAKE_FD(fd);
}

static bool add_path(const struct config *config, struct stack *stack, const struct import_plan *plan,
                     struct layout *layout, struct error *err)
{
    if (same_text(plan->path, "-"))
        return add_tar(stack, STDIN_FILENO, plan, layout, err);
    OWNED_FD int fd = open(plan->path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        return error_invalid(err, "%s", strerror(errno));
    if (!S_ISDIR(info.st_mode))
        return add_tar(stack, fd, plan, layout, err);
    OWNED_MEMORY char *folder = realpath(plan->path, NULL);
    if (!folder)
        return error_errno(err, "cannot find it");
    if (layout_is_in(folder))
        return add_layout(stack, folder, plan, layout, err);
    OWNED_FD int tar = open_folder_as_tar(config, folder, err);
    return tar >= 0 && add_tar(stack, tar, plan, layout, err);
}

static bool write_facts(const struct draft *draft, const struct layout *layout, int64_t size_bytes, struct error *err)
{
    OWNED(json)
    json_t *facts = json_pack("{ss* ss* sb so sI sb}", "docker_workdir", layout->workdir, "docker_user", layout->user,
                              "has_triggers", layout->has_triggers, "env", json_from_strings(&layout->env),
                              "size_bytes", (json_int_t)size_bytes, IMAGE_KEEPS_OWNERS, true);
    OWNED_MEMORY char *path = path_join(draft->folder, IMAGE_FACTS_FILE);
    return json_write_file(path, facts, err);
}

/* The same image, as an earlier release unpacked it, would be kept in place of the new one. */
static bool remove_if_older(const struct config *config, const char *id, struct error *err)
{
    struct error missing;
    bool removed;
    OWNED(json) json_t *facts = catalog_root_facts(config, id, &missing);
    if (!facts || json_object_get(facts, IMAGE_KEEPS_OWNERS))
        return true;
    if (!image_store_remove(config, id, &removed, err))
        return false;
    return removed ||
           error_set(err,
                     "sandboxes are using the copy that an earlier version imported; stop their worker, and try again");
}

bool image_import(const struct config *config, const struct import_plan *plan, const struct progress *progress,
                  struct error *err)
{
    OWNED_MEMORY char *full = reference_full(plan->name, err);
    if (!full)
        return false;
    OWNED_MEMORY char *name = reference_short(full);
    if (same_text(name, IMAGE_HOST))
        return error_invalid(err, "\"" IMAGE_HOST "\" is the built-in image; choose another name");
    OWNED(draft) struct draft draft = DRAFT_NONE;
    if (!draft_begin(config, &draft, err))
        return false;

    const char *source = plan->source ? plan->source : same_text(plan->path, "-") ? "stdin" : plan->path;
    OWNED_MEMORY char *upper = path_join(draft.folder, "layer");
    OWNED(stack) struct stack stack = {draft.root, upper, image_max_bytes(config), progress, .keeps_owners = true};
    OWNED(layout) struct layout layout = {0};
    if (!add_path(config, &stack, plan, &layout, err))
        return error_wrap(err, "cannot import %s", source);
    /* A pull is checked by skopeo, against the index where there is one. */
    const char *pinned = plan->source ? NULL : strchr(full, '@');
    if (pinned && !same_text(pinned + 1, layout.digest))
        return error_invalid(err, "wrong digest: %s is %s, not %s", source, layout.digest, pinned + 1);
    const char *digest = plan->digest ? plan->digest : layout.digest;
    stack_finish(&stack);
    if (!write_facts(&draft, &layout, stack.size_bytes, err) || !remove_if_older(config, catalog_root_id(digest), err))
        return false;
    OWNED_FD int held = draft_publish(config, &draft, catalog_root_id(digest), true, err);
    return held >= 0 && catalog_add(config, full, digest, source, err);
}
