#include "runtimes/backends/runsc/rootless.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/units.h"

enum { NOBODY = 65534 };

static bool has_sys_admin(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

/* Run by root, gVisor becomes this user, which a container's user namespace may not have. */
static bool has_nobody(void)
{
    OWNED(buffer) struct buffer map = {0};
    struct error unused;
    if (!file_read("/proc/self/uid_map", 64 * KIB, &map, &unused))
        return true;
    char *rest = map.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        long long first = strtoll(line, &line, 10);
        (void)strtoll(line, &line, 10);
        if (first <= NOBODY && NOBODY - first < strtoll(line, NULL, 10))
            return true;
    }
    return false;
}

bool rootless_is_needed(void)
{
    return geteuid() != 0 || !has_sys_admin() || !has_nobody();
}

static const struct {
    const char *path;
    const char *value;
    const char *problem;
} restrictions[] = {
    {"/proc/sys/user/max_user_namespaces", "0\n",
     "runsc needs a user namespace, and this host allows none; run `sysctl user.max_user_namespaces=15000` as root"},
    {"/proc/sys/kernel/unprivileged_userns_clone", "0\n",
     "runsc needs a user namespace, and this host allows them only to root; run `sysctl "
     "kernel.unprivileged_userns_clone=1` as root, or run sandbatch as root"},
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
     "runsc needs a user namespace, and AppArmor restricts those on this host; give runsc an AppArmor profile with the "
     "rule `userns,`, run `sysctl kernel.apparmor_restrict_unprivileged_userns=0` as root, or run sandbatch as root"},
};

/* A user namespace may not drop these from a mount, and old builds try to as they make the root read-only. */
static bool has_locked_flags(const char *root)
{
    struct statvfs about;
    return statvfs(root, &about) == 0 && (about.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC));
}

const char *rootless_diagnose(const char *log, const char *root)
{
    if (strstr(log, "waiting for sandbox to start: EOF") && has_locked_flags(root))
        return "runsc ended while starting, as old builds do without root when the image is on a mount with nosuid, "
               "nodev or noexec; install a newer runsc, or move SANDBATCH_HOME to another mount";
    /* How runsc words a failure to start itself again in new namespaces. */
    if (!strstr(log, "executing inside namespace") && !strstr(log, "fork/exec /proc/self/exe"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(restrictions); i++) {
        OWNED(buffer) struct buffer value = {0};
        struct error unused;
        if (file_read(restrictions[i].path, KIB, &value, &unused) && same_text(value.data, restrictions[i].value))
            return restrictions[i].problem;
    }
    if (!strstr(log, "not permitted") && !strstr(log, "permission denied") && !strstr(log, "no space left"))
        return NULL;
    return "runsc needs a user namespace, and was refused one; allow them in the container's seccomp profile, in the "
           "unit's RestrictNamespaces= or in the sysctl user.max_user_namespaces, or run sandbatch as root with "
           "CAP_SYS_ADMIN";
}
