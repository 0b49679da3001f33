#include "runtimes/backends/runsc/rootless.h"

#include <string.h>
#include <sys/statvfs.h>

#include "jobs/base/capabilities.h"
#include "jobs/base/files.h"
#include "jobs/base/units.h"

bool rootless_is_needed(void)
{
    return !privileges_are_complete();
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
        if (file_read(restrictions[i].path, KIB, &value, IGNORED_ERROR) && same_text(value.data, restrictions[i].value))
            return restrictions[i].problem;
    }
    if (!strstr(log, "not permitted") && !strstr(log, "permission denied") && !strstr(log, "no space left"))
        return NULL;
    return "runsc needs a user namespace, and was refused one; allow them in the container's seccomp profile, in the "
           "unit's RestrictNamespaces= or in the sysctl user.max_user_namespaces, or run sandbatch as root with "
           "CAP_SYS_ADMIN";
}
