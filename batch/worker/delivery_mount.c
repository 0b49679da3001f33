#include "batch/worker/delivery_mount.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "store/queue/outbox.h"

struct folder_status {
    bool is_mount_point;
    int64_t device, inode;
    int64_t created_ms; /* or last changed, where the file system keeps no time of birth */
};

static bool read_status(const char *path, struct folder_status *out)
{
    OWNED_MEMORY char *parent_path = path_join(path, "..");
    struct statx folder;
    struct stat parent;
    /* The parent first: looking below the path sets off an automounter. */
    if (stat(parent_path, &parent) != 0 || statx(AT_FDCWD, path, 0, STATX_BASIC_STATS | STATX_BTIME, &folder) != 0)
        return false;
    const dev_t device = makedev(folder.stx_dev_major, folder.stx_dev_minor);
    const struct statx_timestamp created = folder.stx_mask & STATX_BTIME ? folder.stx_btime : folder.stx_ctime;
    *out = (struct folder_status){
        .is_mount_point =
            (folder.stx_attributes & STATX_ATTR_MOUNT_ROOT) || device != parent.st_dev || same_text(path, "/"),
        .device = (int64_t)device,
        .inode = (int64_t)folder.stx_ino,
        .created_ms = created.tv_sec * SECOND_MS + created.tv_nsec / 1000000,
    };
    return true;
}

bool delivery_mount_check(struct store *store, const char *folder, struct error *err)
{
    OWNED(delivery_mount) struct delivery_mount known = {0};
    struct folder_status now;
    if (!store_delivery_mount(store, folder, &known, err))
        return false;
    if (!known.mount_point || !read_status(known.mount_point, &now))
        return true; /* With no mount point there is nothing beneath it. */
    /* What a container has as a mount may be a plain folder for the worker. */
    bool same_folder = now.device == known.device && now.inode == known.inode;
    if (now.is_mount_point || same_folder || now.created_ms > known.seen_ms)
        return true;
    return error_as(err, CODE_NOT_FOUND,
                    "%s: nothing is mounted at %s any more; mount it, or make the folder again (rmdir, then mkdir) to "
                    "use the disk beneath",
                    folder, known.mount_point);
}

bool delivery_mount_remember(struct store *store, const char *folder, struct error *err)
{
    OWNED(delivery_mount) struct delivery_mount known = {0};
    OWNED_MEMORY char *path = realpath(folder, NULL);
    struct folder_status now;
    for (;;) {
        if (!path || !read_status(path, &now))
            return error_errno(err, "cannot read %s", folder);
        if (now.is_mount_point)
            break;
        char *slash = strrchr(path, '/');
        slash[slash == path] = '\0';
    }
    if (!store_delivery_mount(store, folder, &known, err))
        return false;
    if (same_text(known.mount_point, path) && known.device == now.device && known.inode == now.inode)
        return true;
    return store_set_delivery_mount(store, folder, &(struct delivery_mount){path, now.device, now.inode, 0}, err);
}
