#include "runtimes/images/host.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/blob.h"
#include "jobs/policy/private_files.h"
#include "runtimes/images/host_packages.h"
#include "runtimes/images/host_programs.h"
#include "runtimes/images/host_settings.h"
#include "runtimes/images/image_store.h"
#include "runtimes/images/rooted.h"

enum { HOST_STATE_DIGITS = 16 };

/* Links into /usr on most hosts, and folders to bind on the others. */
static const char *const system_folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

static const struct {
    const char *path;
    const char *text;
} own_files[] = {
    {"/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"
                    "sandbox:x:1000:1000:sandbox:/workspace:/bin/sh\n"
                    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"/etc/group", "root:x:0:\nsandbox:x:1000:\nnogroup:x:65534:\n"},
    /* So that su works for `user: root`. */
    {"/etc/pam.d/other",
     "auth required pam_rootok.so\naccount required pam_permit.so\nsession required pam_permit.so\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n"},
};

/* The boot's id is in it so that a root cut short by a power failure is never used, which saves syncing a thousand
 * small files. The part after it tells apart the roots of policies with different folders. */
static char *current_id(const struct image *image, bool local_certificates)
{
    OWNED(buffer) struct buffer facts = {0};
    file_read("/proc/sys/kernel/random/boot_id", 64, &facts, IGNORED_ERROR);
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        buffer_add(&facts, own_files[i].text);
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        file_append_stamp(&facts, system_folders[i]);
    host_settings_stamp("", &facts);
    host_packages_stamp(&facts);
    OWNED_MEMORY char *binds = strings_join(&image->binds, ":");
    OWNED_MEMORY char *hidden = strings_join(&image->hidden, ":");
    OWNED_MEMORY char *folders = xasprintf("%s %s %d", binds, hidden, local_certificates);
    return xasprintf(HOST_ID_PREFIX "%.*s-%.8s", HOST_STATE_DIGITS, digest_of(facts.data, facts.size).hex,
                     digest_of(folders, strlen(folders)).hex);
}

static bool copy_if_link(const char *root, const char *path, struct error *err)
{
    char target[PATH_MAX] = {0};
    OWNED_MEMORY char *to = xasprintf("%s%s", root, path);
    return readlink(path, target, sizeof(target) - 1) <= 0 || symlink(target, to) == 0 ||
           error_errno(err, "cannot copy the link %s", path);
}

/* An empty file or folder, as the host has. */
static bool write_stand_in(const char *root, const char *path, struct error *err)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode))
        return rooted_write(root, path, "", err);
    OWNED_MEMORY char *inside = xasprintf("%s%s/", root, path);
    return rooted_make_parents(inside, err);
}

static bool fill_root(const char *root, const struct strings *hidden, bool local_certificates, struct error *err)
{
    for (size_t i = 0; i < hidden->count; i++)
        if (!write_stand_in(root, hidden->items[i], err))
            return false;
    OWNED_MEMORY char *mnt = path_join(root, "mnt/"); /* for a job that leaves its artifacts there */
    if (!rooted_make_parents(mnt, err))
        return false;
    for (size_t i = 1; i < COUNT_OF(system_folders); i++)
        if (!copy_if_link(root, system_folders[i], err))
            return false;
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        if (!rooted_write(root, own_files[i].path, own_files[i].text, err))
            return false;
    return host_settings_copy("", root, local_certificates, err);
}

static bool remove_stale_roots(const struct config *config, const char *current, struct error *err)
{
    OWNED_MEMORY char *roots = image_store_path(config, "roots", NULL);
    OWNED(strings) struct strings ids = {0};
    if (!folder_list(roots, &ids, err))
        return false;
    bool removed;
    for (size_t i = 0; i < ids.count; i++)
        if (starts_with(ids.items[i], HOST_ID_PREFIX) &&
            strncmp(ids.items[i], current, strlen(HOST_ID_PREFIX) + HOST_STATE_DIGITS) != 0 &&
            !image_store_remove(config, ids.items[i], &removed, err))
            return false;
    return true;
}

static void list_binds(struct strings *binds)
{
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        struct stat info;
        if ((i == 0 ? stat(system_folders[i], &info) : lstat(system_folders[i], &info)) == 0 && S_ISDIR(info.st_mode))
            strings_add(binds, system_folders[i]);
    }
}

/* Whether a job would find that file of the host, which has no links in its path. */
static bool shows(const struct image *image, const char *real)
{
    if (path_is_within_any(real, &image->hidden))
        return false;
    for (size_t i = 0; i < image->binds.count; i++) {
        OWNED_MEMORY char *folder = realpath(image->binds.items[i], NULL);
        if (path_is_within(real, folder))
            return true;
    }
    return false;
}

static bool check_nothing_private(const struct config *config, const struct image *image, struct error *err)
{
    OWNED_MEMORY char *home = realpath(config->home, NULL);
    if (home && shows(image, home))
        return error_invalid(err,
                             "the host image would show jobs the home folder %s; move that (SANDBATCH_HOME) or "
                             "use another image",
                             home);
    OWNED(private_files) struct private_files *private = private_files_load(config->home);
    for (size_t i = 0; i < private->credential_count; i++)
        if (shows(image, private->credentials[i].path))
            return error_invalid(err,
                                 "the host image would show jobs the credential in %s; move that, for example "
                                 "to /etc, or use another image",
                                 private->credentials[i].path);
    return true;
}

/* What the policy names in `host_image.folders` is shown as it is. */
static void list_hidden(const json_t *settings, struct strings *hidden)
{
    OWNED(strings) struct strings shown = {0};
    OWNED(strings) struct strings all = {0};
    json_to_strings(json_object_get(settings, "folders"), &shown);
    host_settings_list_hidden("", &all);
    for (size_t i = 0; i < all.count; i++) {
        OWNED_MEMORY char *with_slash = path_join(all.items[i], "");
        if (!strings_contain(&shown, all.items[i]) && !strings_contain(&shown, with_slash))
            strings_add(hidden, all.items[i]);
    }
}

bool host_image_hold(const struct config *config, const struct policy *policy, bool for_root, struct image *image,
                     struct error *err)
{
    list_binds(&image->binds);
    if (!host_programs_add(config, policy, image, err))
        return false;
    const bool has_packages = for_root && is_real_folder(DPKG_FOLDER);
    if (has_packages)
        strings_add(&image->binds, DPKG_FOLDER);
    const json_t *settings = json_object_get(policy->json, "host_image");
    const bool local_certificates = json_is_true(json_object_get(settings, "local_certificates"));
    list_hidden(settings, &image->hidden);
    if (!check_nothing_private(config, image, err))
        return false;
    image->id = current_id(image, local_certificates);
    image->lock_fd = image_store_hold(config, image->id);
    if (image->lock_fd >= 0)
        return true;

    OWNED(draft) struct draft draft = DRAFT_NONE;
    draft.binds = &image->binds;
    if (draft_begin(config, &draft, err) && fill_root(draft.root, &image->hidden, local_certificates, err) &&
        (!has_packages || host_packages_copy(draft.root, err)))
        image->lock_fd = draft_publish(config, &draft, image->id, false, err);
    return (image->lock_fd >= 0 && remove_stale_roots(config, image->id, err)) ||
           error_wrap(err, "making the host image");
}
