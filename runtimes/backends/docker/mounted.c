#include "runtimes/backends/docker/mounted.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "jobs/base/files.h"
#include "runtimes/cgroup/parent.h"

DEFINE_OWNED(dir, DIR, closedir)

/* Adds the folders in it to `pending`. It goes by the listing's types, as a dataset may have millions of files. */
static bool check_folder(const char *path, struct strings *pending, struct error *err)
{
    OWNED(dir) DIR *folder = opendir(path);
    if (!folder)
        return errno == EACCES || errno == ENOENT || error_errno(err, "cannot look into %.200s", path);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat about = {.st_mode = DTTOIF(entry->d_type)};
        if (entry->d_type == DT_UNKNOWN && fstatat(dirfd(folder), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISFIFO(about.st_mode) || S_ISCHR(about.st_mode) || S_ISBLK(about.st_mode))
            return error_invalid(err,
                                 "%.200s/%s is a FIFO or a device, which a job on the host's kernel could use; move it "
                                 "out of the mounted folder, or use the runtime runsc",
                                 path, entry->d_name);
        if (S_ISDIR(about.st_mode) && !same_text(entry->d_name, ".") && !same_text(entry->d_name, ".."))
            strings_addf(pending, "%s/%s", path, entry->d_name);
    }
    return true;
}

bool mounted_check(const struct sandbox *box, const struct daemon *daemon, struct error *err)
{
    OWNED(strings) struct strings folders = {0};
    const struct profile *profile = box->profile;
    for (const struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++)
        if (daemon->kernel == KERNEL_SHARED && mount->is_input && S_ISDIR(mount->checked.st_mode))
            strings_add(&folders, mount->source);
    for (size_t i = 0; i < folders.count; i++)
        if (!check_folder(folders.items[i], &folders, err))
            return false;
    return true;
}

void mounted_prepare(struct sandbox *box, const struct daemon *daemon, const struct mount *mount, struct strings *argv)
{
    if (daemon->kernel != KERNEL_SHARED)
        return;
    /* A read-only mount does not keep anyone from connecting to a socket in it. */
    box->duties.forbid_unix_sockets |= S_ISDIR(mount->checked.st_mode);
    /* runc would make the folders above it for root alone, and the job's other inputs belong there. */
    const struct mount *workspace = &box->profile->mounts[0];
    for (const char *end = mount->target + strlen(workspace->target); (end = strchr(end + 1, '/'));) {
        OWNED_MEMORY char *flag =
            xasprintf("--tmpfs=%.*s:nosuid,nodev,%s,size=%" PRId64 ",mode=777", (int)(end - mount->target),
                      mount->target, workspace->executable ? "exec" : "noexec", workspace->size_bytes);
        if (!strings_contain(argv, flag))
            strings_add(argv, flag);
    }
}

/* gVisor numbers files in its own way, but the process that serves them has the container's root as its own. */
static bool is_seen_from_outside(const struct cgroup *cgroup, const struct mount *mount)
{
    OWNED(strings) struct strings members = {0};
    if (cgroup->count)
        cgroup_members(cgroup->folders[0], &members);
    bool seen = false;
    for (size_t i = 0; i < members.count; i++) {
        OWNED_MEMORY char *path = xasprintf("/proc/%s/root%s", members.items[i], mount->target);
        struct stat about;
        if (lstat(path, &about) < 0)
            continue;
        if (!same_inode(&about, &mount->checked))
            return false;
        seen = true;
    }
    return seen;
}

bool mounted_confirm(const struct sandbox *box, const struct daemon *daemon, const struct cgroup *cgroup,
                     const struct buffer *ready, struct error *err)
{
    OWNED(strings) struct strings found = {0};
    fields_list(ready, "identity", &found);
    const struct profile *profile = box->profile;
    for (const struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++) {
        OWNED_MEMORY char *expected = xasprintf(IDENTITY_FORMAT, (uintmax_t)mount->checked.st_dev,
                                                (uintmax_t)mount->checked.st_ino, mount->target);
        bool shared = daemon->kernel == KERNEL_SHARED;
        if (mount->is_input && !(shared ? strings_contain(&found, expected) : is_seen_from_outside(cgroup, mount)))
            return error_set(err, "what Docker mounted is not seen to be %s, which was checked%s", mount->source,
                             shared ? "" : "; under gVisor only root can see that, so use the runtime runsc");
    }
    return true;
}
