#include "runtimes/images/setup_root.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/environment.h"
#include "jobs/policy/runtime.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/image_store.h"
#include "runtimes/images/layer.h"
#include "runtimes/images/layered.h"
#include "runtimes/images/reference.h"
#include "runtimes/images/rooted.h"

/* Strangers' code made the tar, so it is unpacked as warily as an image's layer. */
static bool unpack(const struct draft *draft, int fd, const struct progress *progress, struct error *err)
{
    const off_t size_bytes = lseek(fd, 0, SEEK_END);
    if (size_bytes < 0 || lseek(fd, 0, SEEK_SET) != 0)
        return error_errno(err, "cannot read a temporary file");
    OWNED_MEMORY char *folder = xasprintf("%s" SETUP_FOLDER, draft->root);
    OWNED(stack)
    struct stack stack = {.root = folder, .upper = folder, .max_bytes = 3 * size_bytes, .progress = progress};
    struct tar_digests digests;
    if (!stack_unpack(&stack, fd, &digests, err))
        return false;
    stack_finish(&stack);
    return chmod(folder, 0755) == 0 || error_errno(err, "cannot change %s", folder);
}

static int hold(const struct config *config, const char *id, const struct progress *progress,
                bool (*write_tar)(void *context, int fd, struct error *err), void *context, struct error *err)
{
    int held = image_store_hold(config, id);
    if (held >= 0)
        return held;
    OWNED_FD int lock = image_store_lock(config, id, progress, err);
    held = image_store_hold(config, id); /* another process may have unpacked it meanwhile */
    if (lock < 0 || held >= 0)
        return held;
    OWNED_FD int tar = file_anonymous(config->tmp_folder, err);
    OWNED(draft) struct draft draft = DRAFT_NONE;
    if (tar < 0 || !write_tar(context, tar, err) || !draft_begin(config, &draft, err) ||
        !unpack(&draft, tar, progress, err))
        return -1;
    return draft_publish(config, &draft, id, true, err);
}

struct image *setup_root_open(const struct config *config, const char *sha256, const struct progress *progress,
                              bool (*write_tar)(void *context, int fd, struct error *err), void *context,
                              struct error *err)
{
    OWNED(image) struct image *image = xcalloc(1, sizeof(*image));
    image->id = xasprintf(SETUP_ID_PREFIX "%s", sha256);
    if ((image->lock_fd = hold(config, image->id, progress, write_tar, context, err)) < 0)
        return NULL;
    OWNED_MEMORY char *folder = image_store_path(config, "roots", image->id);
    image->root = xasprintf("%s/root" SETUP_FOLDER, folder);
    OWNED_MEMORY char *modules = path_join(image->root, "node_modules");
    if (is_real_folder(modules)) /* a link would be followed on the host */
        strings_add(&image->binds, modules);
    return TAKE(image);
}

bool setup_roots_prune(const struct config *config, const struct strings *kept, struct error *err)
{
    OWNED_MEMORY char *roots = image_store_path(config, "roots", NULL);
    OWNED(strings) struct strings ids = {0};
    if (!folder_list(roots, &ids, err))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        bool removed;
        const char *id = ids.items[i];
        if (!starts_with(id, SETUP_ID_PREFIX))
            continue;
        OWNED_MEMORY char *sha256 = xstrndup(id + strlen(SETUP_ID_PREFIX), strcspn(id + strlen(SETUP_ID_PREFIX), "-"));
        const bool is_kept = strings_contain(kept, sha256) && !ends_with(id, TEMPORARY_ID_SUFFIX);
        if (!is_kept && !image_store_remove(config, id, &removed, err))
            return false;
    }
    return true;
}

static const char *const searched[][2] = {
    {"PATH", SETUP_FOLDER "/bin:" SETUP_FOLDER "/python/bin:" SETUP_FOLDER "/node_modules/.bin"},
    {"PYTHONPATH", SETUP_FOLDER "/python"},
    {"LD_LIBRARY_PATH", SETUP_FOLDER "/lib"},
    {"LIBRARY_PATH", SETUP_FOLDER "/lib"},
    {"CPATH", SETUP_FOLDER "/include"},
    {"PKG_CONFIG_PATH", SETUP_FOLDER "/lib/pkgconfig"},
};

void setup_environment(struct strings *env)
{
    for (size_t i = 0; i < COUNT_OF(searched); i++) {
        const char *rest = environment_get(env, searched[i][0]);
        OWNED_MEMORY char *assignment =
            xasprintf("%s=%s%s%s", searched[i][0], searched[i][1], rest && *rest ? ":" : "", rest ? rest : "");
        environment_set(env, assignment);
    }
    environment_set(env, "PYTHONUSERBASE=" SETUP_FOLDER);
    environment_set(env, "SANDBATCH_SETUP=" SETUP_FOLDER);
}

void setup_extend_paths(struct strings *env)
{
    for (size_t i = 0; i < COUNT_OF(searched); i++) {
        const char *own = environment_get(env, searched[i][0]);
        OWNED_MEMORY char *assignment = own && *own ? xasprintf("%s=%s:%s", searched[i][0], own, searched[i][1]) : NULL;
        if (assignment)
            environment_set(env, assignment);
    }
}

/* The interpreters, and the Python packages that pip would not install again. Not every update of the host is worth
 * new versions of a job's packages. */
static char *host_id(bool for_apt)
{
    glob_t found = {0};
    OWNED(buffer) struct buffer stamps = {0};
    glob("/usr/{,local/}{bin/python3*,bin/node,lib/os-release,lib*/python3*/*-packages}", GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        file_append_stamp(&stamps, found.gl_pathv[i]);
    globfree(&found);
    if (for_apt) /* its layer holds only what the host lacked */
        file_append_stamp(&stamps, "/var/lib/dpkg/status");
    return xstrdup(digest_of(buffer_text(&stamps), stamps.size).hex);
}

char *setup_image_id(const struct config *config, const struct spec *spec)
{
    if (same_text(spec->image, IMAGE_HOST))
        return host_id(spec->root);
    struct error unused; /* the job will say what is wrong with its image */
    OWNED_MEMORY char *full = runtime_named(spec->runtime)->remote ? NULL : reference_full(spec->image, &unused);
    OWNED(json) json_t *record = NULL;
    return full && catalog_find(config, full, &record, &unused) ? xstrdup(json_text_at(record, "digest")) : NULL;
}
