#include "runtimes/guest/protection.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/seccomp.h>
#include <stddef.h>

#include "jobs/base/capabilities.h"
#include "jobs/policy/user.h"

/* No account has it, so it owns no file. */
enum { FORKER_UID = 65533 };

static bool set_capabilities(uint32_t held, uint32_t inheritable)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{held, held, inheritable}};
    return syscall(SYS_capset, &header, sets) == 0;
}

bool protection_begin(struct guest *guest, struct error *err)
{
    const uint32_t lent = CAP_TO_MASK(CAP_SETUID);
    const uint32_t kept = lent | CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_KILL) | CAP_TO_MASK(CAP_SYS_RESOURCE);
    /* A job's link to /proc/self/fd/2 would lead the guest to the runtime's log. */
    OWNED_FD int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (dup2(null_fd, STDERR_FILENO) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot set up the guest");
    if (setgroups(0, NULL) < 0 || setresgid(SANDBOX_GID, SANDBOX_GID, SANDBOX_GID) < 0)
        return error_errno(err, "cannot change the guest's group");
    if (!set_capabilities(kept | CAP_TO_MASK(CAP_SETPCAP), lent) || !capabilities_drop_bounding_set())
        return error_errno(err, "cannot limit the guest's capabilities");
    if (seteuid(SANDBOX_UID) < 0 || !set_capabilities(kept, lent))
        return error_errno(err, "cannot change the guest's user");
    guest->is_protected = true;
    fields_add(&guest->boot, "forker_uid", "%d", FORKER_UID); /* for resident.py */
    return true;
}

/* The guard. gVisor has one calling convention, and is little-endian. */

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define SKIP_IF(value, if_so, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), if_so, if_not)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

/* The instruction that holds the highest process id which is out of reach. */
enum { LAST_PID_AT = 11 };

static void guard_scheduling(pid_t last_pid, struct buffer *filter)
{
    const struct sock_filter code[] = {
        LOAD(nr),
        SKIP_IF(SYS_sched_setaffinity, 7, 0),
        SKIP_IF(SYS_sched_setscheduler, 6, 0),
        SKIP_IF(SYS_sched_setparam, 5, 0),
        SKIP_IF(SYS_sched_setattr, 4, 0),
        SKIP_IF(SYS_setpriority, 1, 0),
        SKIP_IF(SYS_ioprio_set, 0, 6),
        LOAD(args[1]),
        BPF_STMT(BPF_JMP | BPF_JA, 1),
        LOAD(args[0]),
        SKIP_IF(0, 2, 0), /* the caller itself */
        [LAST_PID_AT] = BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)last_pid, 1, 0),
        REFUSE,
    };
    buffer_append(filter, code, sizeof(code));
}

/* Makes CAP_SETUID good for nothing but FORKER_UID. Root may be the saved uid, because to give that up is how Python
 * can drop a capability without ctypes. It can never become the real or the effective one. */
static void guard_uid(int call, size_t argument, struct buffer *filter)
{
    const bool is_saved_uid = argument == 2;
    const struct sock_filter code[] = {
        LOAD(nr),
        SKIP_IF(call, 0, 6),
        LOAD(args[argument]),
        SKIP_IF(-1, 4, 0),
        SKIP_IF(SANDBOX_UID, 3, 0),
        SKIP_IF(FORKER_UID, 2, 0),
        SKIP_IF(is_saved_uid ? 0 : SANDBOX_UID, 1, 0),
        REFUSE,
    };
    buffer_append(filter, code, sizeof(code));
}

void protection_add_guard(const struct guest *guest, struct buffer *filter)
{
    static const struct {
        int call;
        size_t uid_count;
    } setters[] = {{SYS_setuid, 1}, {SYS_setfsuid, 1}, {SYS_setreuid, 2}, {SYS_setresuid, 3}};
    guard_scheduling(guest->resident.pid ? guest->resident.pid : 1, filter);
    for (size_t i = 0; i < COUNT_OF(setters); i++)
        for (size_t argument = 0; argument < setters[i].uid_count; argument++)
            guard_uid(setters[i].call, argument, filter);
}

/* Children. libc's setresuid would look for other threads. */

static bool set_uids(uid_t real, uid_t effective, uid_t saved)
{
    return syscall(SYS_setresuid, real, effective, saved) == 0;
}

/* An exec leaves a process with one uid, so Python must take the second by itself, with CAP_SETUID. */
static bool lend_setuid(void)
{
    const uint32_t lent = CAP_TO_MASK(CAP_SETUID);
    if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_SETUID, 0, 0) >= 0)
        return prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 && set_uids(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) &&
               set_capabilities(lent, lent) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SETUID, 0, 0) == 0;
    /* gVisor before mid-2026 has no ambient set. An effective root keeps its capabilities across an exec, and
     * no_new_privs sets all its uids to the real one before the program's first instruction. */
    return set_uids(SANDBOX_UID, 0, 0) && set_capabilities(lent, lent);
}

bool protection_enter_child(bool forker, struct sock_filter *filter)
{
    if (!forker)
        return set_uids(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) && capabilities_drop_held();
    filter[LAST_PID_AT].k = (uint32_t)getpid(); /* it is the guest's first child */
    return lend_setuid();
}

bool protection_confirm_forker(pid_t pid)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, pid};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && !sets[0].permitted;
}
