/* Where unpacked roots are kept, below HOME/images:
 *
 *     roots/ID/root/        the file system, which never changes once it is here
 *     roots/ID/image.json   its Env and size
 *     roots/ID/root.seal    its checksum: see seal.h. A back end may keep its own files beside it
 *     drafts/RANDOM/        a root that is being made or removed
 *
 * A root appears and disappears by one rename. Whoever uses a folder holds a flock on it, so what a dead process left
 * can be told from what a live one needs. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/base/progress.h"
#include "jobs/policy/config.h"

#define IMAGE_FACTS_FILE "image.json"
/* A fact that is true of every root whose layers were stacked with `keeps_owners`. */
#define IMAGE_KEEPS_OWNERS "keeps_owners"

/* HOME/images/PART/NAME, or the folder itself when `name` is NULL. The caller frees it. */
char *image_store_path(const struct config *config, const char *part, const char *name);
/* A descriptor that keeps the root in place until it is closed. -1 if there is no such root. */
int image_store_hold(const struct config *config, const char *id);
/* Removes a root unless it is held, and says whether it did. */
MUST_CHECK bool image_store_remove(const struct config *config, const char *id, bool *removed, struct error *err);
/* Reads a root that the caller holds. If it is not as it was stored, it is taken out of the store, and the error is a
 * CODE_DAMAGED. One without a seal, as release 1.0.0 stored them, gets one. */
MUST_CHECK bool image_store_check_root(const struct config *config, const char *id, const struct progress *progress,
                                       struct error *err);
/* The same, and checks the back ends' files beside it. A damaged one of those is made again. A missing root is fine. */
MUST_CHECK bool image_store_check(const struct config *config, const char *id, struct error *err);
/* Removes the drafts of dead processes. */
MUST_CHECK bool image_store_sweep(const struct config *config, struct error *err);

/* Waits for the lock called `key`: see progress_await_lock. */
int image_store_lock(const struct config *config, const char *key, const struct progress *progress, struct error *err);

/* A root that is being made. Starts as DRAFT_NONE. Cleaning up removes whatever was not published. */
struct draft {
    char *folder;
    char *root; /* an empty folder in it */
    int lock_fd;
    const struct strings *binds; /* optional: more folders that it needs as mount points */
};
#define DRAFT_NONE    \
    {                 \
        .lock_fd = -1 \
    }

MUST_CHECK bool draft_begin(const struct config *config, struct draft *draft, struct error *err);
/* Makes the mount points and stores the root, unless another process was first. Returns as image_store_hold does. */
int draft_publish(const struct config *config, struct draft *draft, const char *id, bool durably, struct error *err);
void draft_cleanup(struct draft *draft);
