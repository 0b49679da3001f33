#include "runtimes/guest/cpus.h"

#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/capabilities.h"
#include "jobs/base/files.h"

#define SPARE_FOLDER "/home" /* empty in every root */
#define SPARE_FILE SPARE_FOLDER "/online"

static bool show(const char *list, struct error *err)
{
    umask(022);
    return (mount("tmpfs", SPARE_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755") == 0 &&
            file_write(SPARE_FILE, list, strlen(list), 0644, err) &&
            mount(SPARE_FILE, "/sys/devices/system/cpu/online", NULL, MS_BIND, NULL) == 0 &&
            umount(SPARE_FOLDER) == 0) ||
           error_errno(err, "cannot show the sandbox's CPUs");
}

static bool drop_root(uid_t uid, gid_t gid, struct error *err)
{
    return (capabilities_drop_bounding_set() && setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 &&
            setresuid(uid, uid, uid) == 0 && capabilities_drop_held()) ||
           error_errno(err, "cannot give up the guest's privileges");
}

bool cpus_show_and_drop_root(int argc, char **argv, struct error *err)
{
    if (argc != 5 || !same_text(argv[1], GUEST_CPUS_ARGUMENT))
        return true;
    if (getpid() != 1)
        return error_set(err, "the guest must be a sandbox's first process");
    return show(argv[2], err) && drop_root((uid_t)strtoul(argv[3], NULL, 10), (gid_t)strtoul(argv[4], NULL, 10), err);
}
