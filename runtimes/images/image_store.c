#include "runtimes/images/image_store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtimes/guest/layer.h"
#include "runtimes/images/image.h"
#include "runtimes/images/rooted.h"
#include "runtimes/images/seal.h"

enum { RACE_TRIES = 8 };

/* Docker supplies these whatever an image holds, so runsc must find them too. */
static const char *const network_files[][2] = {
    {"/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
    {"/etc/hostname", "sandbox\n"},
    {"/etc/resolv.conf", ""},
};

char *image_store_path(const struct config *config, const char *part, const char *name)
{
    return xasprintf("%s/images/%s%s%s", config->home, part, name ? "/" : "", name ? name : "");
}

/* -1 if the folder is missing, was moved while we waited, or with LOCK_NB is locked already. */
static int lock_folder(const char *path, int operation)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat locked, named;
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, operation)) != 0 || fstat(fd, &locked) != 0 ||
        lstat(path, &named) != 0 || locked.st_ino != named.st_ino)
        return -1;
    return TAKE_FD(fd);
}

static char *new_draft_path(const struct config *config, struct error *err)
{
    OWNED_MEMORY char *drafts = image_store_path(config, "drafts", NULL);
    char name[17];
    random_hex(name, sizeof(name) - 1);
    return make_folders(drafts, 0700, err) ? path_join(drafts, name) : NULL;
}

int image_store_hold(const struct config *config, const char *id)
{
    OWNED_MEMORY char *path = image_store_path(config, "roots", id);
    return lock_folder(path, LOCK_SH);
}

bool image_store_remove(const struct config *config, const char *id, bool *removed, struct error *err)
{
    OWNED_MEMORY char *path = image_store_path(config, "roots", id);
    OWNED_FD int lock = lock_folder(path, LOCK_EX | LOCK_NB);
    *removed = lock >= 0;
    if (lock < 0)
        return true;
    OWNED_MEMORY char *doomed = new_draft_path(config, err);
    if (!doomed)
        return false;
    if (rename(path, doomed) != 0)
        return error_errno(err, "cannot remove %s", path);
    return remove_tree(doomed, err);
}

bool image_store_check_root(const struct config *config, const char *id, const struct progress *progress,
                            struct error *err)
{
    OWNED_MEMORY char *folder = image_store_path(config, "roots", id);
    OWNED_MEMORY char *root = path_join(folder, "root");
    enum seal_finding finding;
    if (!seal_check(root, progress, &finding, err))
        return false;
    if (finding != SEAL_BROKEN)
        return finding == SEAL_INTACT || seal_make(root, progress, err);
    /* Among the drafts it is swept once nobody holds it. */
    OWNED_MEMORY char *doomed = new_draft_path(config, err);
    if (!doomed || rename(folder, doomed) != 0)
        return error_as(err, CODE_DAMAGED, "the files in %s are damaged; delete that folder", folder);
    return error_as(err, CODE_DAMAGED,
                    "the files in %s were damaged, and are no longer used; import or pull the image again (a set-up "
                    "is unpacked again by itself)",
                    folder);
}

bool image_store_check(const struct config *config, const char *id, struct error *err)
{
    OWNED_FD int held = image_store_hold(config, id);
    OWNED_MEMORY char *folder = image_store_path(config, "roots", id);
    OWNED(strings) struct strings names = {0};
    if (held < 0)
        return true;
    if (!image_store_check_root(config, id, NULL, err) || !folder_list(folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(folder, names.items[i]);
        enum seal_finding finding = SEAL_MISSING;
        if (!is_real_folder(path) && !seal_check(path, NULL, &finding, err))
            return false;
        if (finding == SEAL_BROKEN) {
            seal_remove(path);
            return error_as(err, CODE_DAMAGED, "the copy %s was damaged; the next job makes it again", path);
        }
    }
    return true;
}

bool image_store_sweep(const struct config *config, struct error *err)
{
    OWNED_MEMORY char *drafts = image_store_path(config, "drafts", NULL);
    OWNED(strings) struct strings names = {0};
    if (!folder_list(drafts, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(drafts, names.items[i]);
        OWNED_FD int lock = lock_folder(path, LOCK_EX | LOCK_NB);
        if (lock >= 0 && !remove_tree(path, err))
            return false;
    }
    return true;
}

int image_store_lock(const struct config *config, const char *key, const struct progress *progress, struct error *err)
{
    OWNED_MEMORY char *folder = path_join(config->home, "images");
    OWNED_MEMORY char *path = path_join(folder, "lock");
    return make_folders(folder, 0700, err) ? progress_await_lock(progress, path, key, err) : -1;
}

bool draft_begin(const struct config *config, struct draft *draft, struct error *err)
{
    if (!image_store_sweep(config, err))
        return false;
    /* Another process's sweep can take the folder between its making and its locking. */
    for (int tries = 0; draft->lock_fd < 0; tries++) {
        if (tries == RACE_TRIES)
            return error_errno(err, "cannot lock %s", draft->folder);
        free(draft->folder);
        draft->folder = new_draft_path(config, err);
        if (!draft->folder || !make_folders(draft->folder, 0700, err))
            return false;
        draft->lock_fd = lock_folder(draft->folder, LOCK_SH);
    }
    draft->root = path_join(draft->folder, "root");
    return make_open_folder(draft->root, err);
}

/* Some versions of runc give a tmpfs the mode of the folder that it covers. */
static bool make_temporary_folder(const char *root, const char *inside, struct error *err)
{
    OWNED_MEMORY char *path = rooted_path(root, inside, true, err);
    if (!path || !rooted_make_parents(path, err) || !make_folders(path, 0755, err))
        return false;
    return chmod(path, 01777) == 0 || error_errno(err, "cannot change %s", path);
}

static bool make_mount_points(const char *root, struct error *err)
{
    for (size_t i = 0; mount_points[i]; i++) {
        OWNED_MEMORY char *path = path_join(root, mount_points[i]);
        if (is_real_folder(path) && !text_among(mount_points[i], kernel_folders))
            continue;
        if (!remove_tree(path, err) || !make_open_folder(path, err))
            return false;
        if (same_text(mount_points[i], "workspace"))
            utimensat(AT_FDCWD, path, (struct timespec[]){{MOUNT_POINT_TIME, 0}, {MOUNT_POINT_TIME, 0}}, 0);
    }
    if (!make_temporary_folder(root, "/tmp", err) || !make_temporary_folder(root, "/var/tmp", err))
        return false;
    for (size_t i = 0; i < COUNT_OF(network_files); i++)
        if (!rooted_write(root, network_files[i][0], network_files[i][1], err))
            return false;
    return rooted_write(root, IMAGE_GUEST_PATH, "", err);
}

int draft_publish(const struct config *config, struct draft *draft, const char *id, bool durably, struct error *err)
{
    OWNED_MEMORY char *roots = image_store_path(config, "roots", NULL);
    OWNED_MEMORY char *path = path_join(roots, id);
    if (!make_mount_points(draft->root, err) || !make_folders(roots, 0700, err))
        return -1;
    for (size_t i = 0; draft->binds && i < draft->binds->count; i++) {
        OWNED_MEMORY char *folder = rooted_path(draft->root, draft->binds->items[i], true, err);
        OWNED_MEMORY char *inside = folder ? path_join(folder, "") : NULL;
        if (!inside || !rooted_make_parents(inside, err))
            return -1;
    }
    if (durably && !seal_make(draft->root, NULL, err))
        return -1;
    if (durably && syncfs(draft->lock_fd) != 0) {
        error_errno(err, "cannot write the image to disk");
        return -1;
    }
    for (int tries = 0; tries < RACE_TRIES; tries++) {
        if (rename(draft->folder, path) == 0)
            return TAKE_FD(draft->lock_fd);
        if (errno != ENOTEMPTY && errno != EEXIST)
            break;
        int held = image_store_hold(config, id);
        if (held >= 0)
            return held;
    }
    error_errno(err, "cannot move the image to %s", path);
    return -1;
}

void draft_cleanup(struct draft *draft)
{
    struct error ignored; /* the next sweep tries again */
    if (draft->lock_fd >= 0)
        remove_tree(draft->folder, &ignored);
    fd_cleanup(&draft->lock_fd);
    free(draft->folder);
    free(draft->root);
    *draft = (struct draft)DRAFT_NONE;
}
