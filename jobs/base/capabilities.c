#include "jobs/base/capabilities.h"

#include <stdlib.h>
#include <string.h>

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
    if (!file_read("/proc/self/uid_map", 64 * KIB, &map, IGNORED_ERROR))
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

bool privileges_are_complete(void)
{
    return geteuid() == 0 && has_sys_admin() && has_nobody();
}
