#include "runtimes/guest/owners.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "runtimes/guest/privileges.h"

enum { LIST_BYTES_MAX = 256 << 20, OPEN_TO_ALL = S_IROTH | S_IXOTH };

bool owners_restore(struct error *err)
{
    OWNED(buffer) struct buffer list = {0};
    if (!file_read(OWNERS_FILE, LIST_BYTES_MAX, &list, err))
        return errno == ENOENT;
    unlink(OWNERS_FILE);
    for (char *at = list.data; at < list.data + list.size; at += strlen(at) + 1) {
        const uid_t uid = (uid_t)strtoul(at, &at, 10);
        const gid_t gid = (gid_t)strtoul(at, &at, 10);
        const mode_t mode = (mode_t)strtoul(at, &at, 8);
        const char *path = at + (*at == ' ');
        struct stat about;
        if (lstat(path, &about) < 0) /* a later layer removed it */
            continue;
        const bool changed = lchown(path, uid, gid) == 0 && (S_ISLNK(about.st_mode) || chmod(path, mode) == 0);
        if (!changed && errno == ENOSPC)
            return error_set(err, "the image was imported without root, so its files that other users own are copied "
                                  "for a root job, and they exceed limits.disk; raise that");
    }
    return true;
}

static void give_folders_in(const char *folder, struct strings *pending)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_type != DT_DIR || entry->d_name[0] == '.' || same_text(entry->d_name, "node_modules"))
            continue;
        OWNED_MEMORY char *path = path_join(folder, entry->d_name);
        struct stat about;
        if (lstat(path, &about) < 0 || about.st_uid == SANDBOX_UID || (about.st_mode & OPEN_TO_ALL) != OPEN_TO_ALL)
            continue;
        if (lchown(path, SANDBOX_UID, SANDBOX_GID) == 0) /* it fails on a read-only mount */
            strings_add(pending, path);
    }
    if (listing)
        closedir(listing);
}

void owners_give_folders(const char *workdir)
{
    OWNED(strings) struct strings pending = {0};
    strings_add(&pending, workdir);
    for (size_t i = 0; i < pending.count; i++)
        give_folders_in(pending.items[i], &pending);
}
