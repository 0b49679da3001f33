/* Linux capabilities. The functions that drop them make only system calls, and leave errno set after a failure. */
#pragma once

#include <errno.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Whether this process is root with all of root's powers, which root in a container may not be. */
bool privileges_are_complete(void);

/* Drops the capabilities that a later exec could gain. This needs CAP_SETPCAP, so call it before the next function. */
static inline bool capabilities_drop_bounding_set(void)
{
    unsigned long capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    return errno == EINVAL && capability > CAP_SYS_ADMIN; /* EINVAL is the end of the list */
}

static inline bool capabilities_drop_held(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0;
}
