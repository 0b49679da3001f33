#include "runtimes/sandbox/owner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "runtimes/sandbox/sandbox.h"

bool owner_list(const char *home, struct strings *out, struct error *err)
{
    OWNED_MEMORY char *parent = owner_folder(home, "");
    return folder_list(parent, out, err);
}

bool owner_is_alive(const char *home, const char *name)
{
    OWNED_MEMORY char *folder = owner_folder(home, name);
    return folder_is_locked(folder);
}

struct owner *owner_register(const struct config *config, const char *store_id, struct progress progress,
                             struct error *err)
{
    for (;;) {
        char name[sizeof(((struct owner *)0)->name)], unique[9];
        random_hex(unique, sizeof(unique) - 1);
        snprintf(name, sizeof(name), "%d-%s", getpid(), unique);
        OWNED_MEMORY char *folder = owner_folder(config->home, name);
        if (!make_folders(folder, 0700, err))
            return NULL;
        OWNED_FD int fd = folder_lock(folder, LOCK_EX | LOCK_NB);
        if (fd < 0 && errno != EWOULDBLOCK && errno != ENOENT) {
            error_errno(err, "cannot lock %s", folder);
            return NULL;
        }
        if (fd < 0 || !file_exists(folder))
            continue; /* another process removed it as a dead owner's before we had the lock */

        struct owner *owner = xcalloc(1, sizeof(*owner));
        snprintf(owner->name, sizeof(owner->name), "%s", name);
        owner->folder = TAKE(folder);
        owner->lock_fd = TAKE_FD(fd);
        owner->context = (struct worker_context){config, store_id, owner->name, owner->folder, progress};
        return owner;
    }
}

static bool sweep_folder(const struct worker_context *worker, const char *folder, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(folder, &names, err))
        return false;
    bool swept = true;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(folder, names.items[i]);
        swept &= sandbox_sweep(worker, path, err);
    }
    return swept;
}

void owner_retire(struct owner *owner)
{
    if (sweep_folder(&owner->context, owner->folder, IGNORED_ERROR))
        remove_tree(owner->folder, IGNORED_ERROR);
    fd_cleanup(&owner->lock_fd);
    free(owner->folder);
    free(owner);
}

bool owner_sweep_if_dead(const struct worker_context *worker, const char *name, int *lock_fd, bool *gone,
                         struct error *err)
{
    OWNED_MEMORY char *folder = owner_folder(worker->config->home, name);
    *lock_fd = folder_lock(folder, LOCK_EX | LOCK_NB);
    *gone = *lock_fd < 0 && errno == ENOENT;
    if (*lock_fd < 0)
        return *gone || errno == EWOULDBLOCK || error_errno(err, "cannot lock %s", folder);
    *gone = sweep_folder(worker, folder, err);
    return *gone;
}
