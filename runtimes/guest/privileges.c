#include "runtimes/guest/privileges.h"

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "jobs/base/capabilities.h"
#include "jobs/base/files.h"

/* Every capability that the guest is given has a number below 32. */
static bool change_capabilities(uint32_t effective, uint32_t permitted)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    permitted &= sets[0].permitted;
    const struct __user_cap_data_struct wanted[_LINUX_CAPABILITY_U32S_3] = {{effective & permitted, permitted, 0}};
    return syscall(SYS_capset, &header, wanted) == 0;
}

bool privileges_act_as(enum acting acting, struct error *err)
{
    const bool root = acting == ACT_AS_ROOT;
    const bool changed = change_capabilities(UINT32_MAX, UINT32_MAX) && setgroups(0, NULL) == 0 &&
                         setegid(root ? 0 : SANDBOX_GID) == 0 && seteuid(root ? 0 : SANDBOX_UID) == 0;
    const uint32_t effective = acting == ACT_AS_ORDINARY_USER ? CAP_TO_MASK(CAP_SYS_ADMIN) : UINT32_MAX;
    return (changed && change_capabilities(effective, UINT32_MAX)) ||
           error_errno(err, "cannot change the guest's user");
}

bool privileges_enter_apparmor(const char *profile, struct error *err)
{
    OWNED_MEMORY char *request = xasprintf("changeprofile %s", profile);
    const char *path =
        file_exists("/proc/self/attr/apparmor") ? "/proc/self/attr/apparmor/current" : "/proc/self/attr/current";
    return file_write_setting(path, request) || error_errno(err, "cannot enter the AppArmor profile %s", profile);
}

bool privileges_drop_all(struct error *err)
{
    const bool dropped = capabilities_drop_bounding_set() && setgroups(0, NULL) == 0 &&
                         setresgid(SANDBOX_GID, SANDBOX_GID, SANDBOX_GID) == 0 &&
                         setresuid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) == 0;
    return (dropped && capabilities_drop_held() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           error_errno(err, "cannot give up the guest's privileges");
}

bool privileges_keep_root(const struct buffer *filter, bool may_chroot, struct error *err)
{
#define AS_MASK(name) | CAP_TO_MASK(CAP_##name)
    const uint32_t kept = (0U ROOT_CAPABILITIES(AS_MASK)) & ~(may_chroot ? 0U : CAP_TO_MASK(CAP_SYS_CHROOT));
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; capability++)
        if ((capability >= 32 || !(kept & CAP_TO_MASK(capability))) && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return error_errno(err, "cannot limit root's capabilities");
    const struct sock_fprog program = {(unsigned short)(filter->size / sizeof(struct sock_filter)),
                                       (void *)filter->data};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        return error_errno(err, "cannot install the seccomp filter");
    return change_capabilities(kept, kept) ||
           error_errno(err,
                       "cannot limit root's capabilities; a policy's seccomp profile must allow capget and capset");
}
