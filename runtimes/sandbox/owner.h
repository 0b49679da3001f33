/* Tells live workers from dead ones. A worker, here called an owner, has a folder below HOME/run/owners and holds a
 * lock on it, which the kernel drops however the process ends. Each sandbox has a folder in there from before it
 * starts, so the process that gets the lock next knows which sandboxes to remove. */
#pragma once

#include "runtimes/sandbox/backend.h"

struct owner {
    struct worker_context context;
    char name[32];
    char *folder;
    int lock_fd;
};

/* `config` and `store_id` must outlive the owner. */
struct owner *owner_register(const struct config *config, const char *store_id, struct progress progress,
                             struct error *err);
/* Removes the remaining sandboxes and the folder. If one cannot be removed, the folder stays for another worker. */
void owner_retire(struct owner *owner);
DEFINE_OWNED(owner, struct owner, owner_retire)

/* Where an owner's folder is, whether or not it exists. The caller frees it. */
static inline char *owner_folder(const char *home, const char *name)
{
    return xasprintf("%s/run/owners/%s", home, name);
}

/* Adds the name of each owner that has a folder, alive or dead. */
bool owner_list(const char *home, struct strings *out, struct error *err);
bool owner_is_alive(const char *home, const char *name);
/* Removes a dead owner's sandboxes. *gone is true once nothing of it can be running. The caller then removes the
 * owner's folder, which still has the attempts' output. *lock_fd is the lock on that folder, or -1; the caller closes
 * it. */
MUST_CHECK bool owner_sweep_if_dead(const struct worker_context *worker, const char *name, int *lock_fd, bool *gone,
                                    struct error *err);
