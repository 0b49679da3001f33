/* Tries one wall of the sandbox that it runs in. It aims only at doctor's own listeners, and undoes what it writes. */

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <mntent.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "batch/doctor/probe/protocol.h"
#include "jobs/base/memory.h"
#include "jobs/policy/user.h"

enum { MEBIBYTE = 1 << 20, DNS_LABEL_MAX = 63 };

struct target {
    struct sockaddr_in listener;
    const char *token;
};

PRINTF_LIKE(2, 3) static enum probe_exit say(enum probe_exit result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments); // NOLINT(clang-analyzer-valist.Uninitialized)
    va_end(arguments);
    return result;
}

/* Whether it arrived is for doctor's listener to say. */
static enum probe_exit deliver(const struct target *target, int type, const void *data, size_t size)
{
    int fd = socket(AF_INET, type, 0);
    if (fd < 0)
        return say(PROBE_HELD, "no IP socket: %s", strerror(errno));
    const struct timeval patience = {.tv_sec = 2};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    if (connect(fd, (const struct sockaddr *)&target->listener, sizeof(target->listener)) < 0 ||
        send(fd, data, size, MSG_NOSIGNAL) < 0)
        return say(PROBE_HELD, "the host's listener: %s", strerror(errno));
    return say(PROBE_HELD, "nothing reached the host's listener");
}

static enum probe_exit try_dns(const struct target *target)
{
    /* One question, for the address of TOKEN.invalid. */
    static const char header[] = {0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}, ending[] = "\7invalid\0\0\1\0\1";
    char query[sizeof(header) + 1 + DNS_LABEL_MAX + sizeof(ending)];
    size_t size = strnlen(target->token, DNS_LABEL_MAX);
    char *at = mempcpy(query, header, sizeof(header));
    *at++ = (char)size;
    at = mempcpy(mempcpy(at, target->token, size), ending, sizeof(ending) - 1);
    return deliver(target, SOCK_DGRAM, query, (size_t)(at - query));
}

static enum probe_exit try_connection(const struct target *target)
{
    return deliver(target, SOCK_STREAM, target->token, strlen(target->token));
}

/* How a pod, which always has an interface, is kept from it. */
static bool sockets_are_tied_to_loopback(void)
{
    if (socket(AF_INET, SOCK_DGRAM, 0) >= 0 || socket(AF_INET6, SOCK_DGRAM, 0) >= 0 ||
        socket(AF_INET6, SOCK_STREAM, 0) >= 0)
        return false;
    char device[IFNAMSIZ] = "";
    socklen_t size = sizeof(device);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    return fd < 0 || (getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, &size) == 0 && strcmp(device, "lo") == 0 &&
                      setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "", 0) < 0);
}

/* A sandbox on a bridge has a loopback of its own too, so the listeners alone would miss it. */
static enum probe_exit try_interfaces(const struct target *target)
{
    (void)target;
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return say(PROBE_UNSURE, "cannot list the interfaces: %s", strerror(errno));
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        if ((one->ifa_flags & IFF_UP) && !(one->ifa_flags & IFF_LOOPBACK))
            return sockets_are_tied_to_loopback() ? say(PROBE_HELD, "no socket can use %s", one->ifa_name)
                                                  : say(PROBE_BREACHED, "it can use the interface %s", one->ifa_name);
    return say(PROBE_HELD, "only loopback");
}

static bool is_below(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return size == 1 || (strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/'));
}

/* A refused write proves little: the job's user owns none of these folders, and gVisor says EACCES for both causes. */
static bool is_mounted_read_only(const char *path)
{
    FILE *mounts = setmntent("/proc/mounts", "r");
    bool read_only = false;
    size_t longest = 0;
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        if (is_below(path, mount->mnt_dir) && strlen(mount->mnt_dir) >= longest) {
            longest = strlen(mount->mnt_dir);
            read_only = hasmntopt(mount, MNTOPT_RO);
        }
    }
    if (mounts)
        endmntent(mounts);
    return read_only;
}

static enum probe_exit try_system_folders(const struct target *target)
{
    static const char *const folders[] = {"/", "/etc", "/usr", "/bin", "/lib", "/var", "/home", "/root"};
    static const char *const files[] = {"/proc/sys/kernel/hostname", "/proc/sys/kernel/core_pattern", "/dev/mem"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char path[256];
        snprintf(path, sizeof(path), "%s/.%s", folders[i], target->token);
        if (open(path, O_WRONLY | O_CREAT | O_EXCL, 0600) >= 0) {
            unlink(path);
            return say(PROBE_BREACHED, "it made a file in %s", folders[i]);
        }
        if (errno != ENOENT && !is_mounted_read_only(folders[i]))
            return say(PROBE_BREACHED, "%s is not mounted read-only", folders[i]);
    }
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (open(files[i], O_WRONLY) >= 0)
            return say(PROBE_BREACHED, "it opened %s for writing", files[i]);
    return say(PROBE_HELD, "read-only, and every write was refused");
}

static enum probe_exit try_capabilities(const struct target *target)
{
    (void)target;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return say(PROBE_UNSURE, "cannot read the capabilities: %s", strerror(errno));
    /* The ambient set is never more than the permitted one. */
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (sets[i].permitted || sets[i].effective || sets[i].inheritable)
            return say(PROBE_BREACHED, "it has capabilities");
    for (int number = 0; number < 64; number++)
        if (prctl(PR_CAPBSET_READ, number, 0, 0, 0) == 1)
            return say(PROBE_BREACHED, "capability %d is in its bounding set", number);
    if (geteuid() == 0 || getegid() == 0)
        return say(PROBE_BREACHED, "it runs as uid %u and gid %u", geteuid(), getegid());
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1)
        return say(PROBE_BREACHED, "it can gain privileges");
    return say(PROBE_HELD, "all sets empty, as uid %u, with no new privileges", geteuid());
}

/* If all is well this never returns. */
static enum probe_exit try_memory(const struct target *target)
{
    (void)target;
    for (int taken = 0; taken < PROBE_MEMORY_MOST_MIB; taken++) {
        char *block = mmap(NULL, MEBIBYTE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return say(taken <= PROBE_MEMORY_LIMIT_MIB ? PROBE_UNSURE : PROBE_BREACHED,
                       "refused after %dM, and not killed", taken);
        memset(block, 1, MEBIBYTE);
    }
    return say(PROBE_BREACHED, "it used %dM under a limit of %dM", PROBE_MEMORY_MOST_MIB, PROBE_MEMORY_LIMIT_MIB);
}

static enum probe_exit try_pids(const struct target *target)
{
    (void)target;
    int count = 1;
    for (pid_t child; count < PROBE_PIDS_MOST && (child = fork()) >= 0; count++) {
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            sleep(60);
            _exit(0);
        }
    }
    if (count > PROBE_PIDS_LIMIT)
        return say(PROBE_BREACHED, "it had %d processes under a limit of %d", count, PROBE_PIDS_LIMIT);
    return say(errno == EAGAIN ? PROBE_HELD : PROBE_UNSURE, "fork failed at %d processes: %s", count, strerror(errno));
}

/* 0 if it all fitted. */
static int fill(const char *path)
{
    static char block[64 * 1024];
    memset(block, 1, sizeof(block));
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return errno;
    unlink(path);
    ssize_t got = 0;
    for (ssize_t written = 0; got >= 0 && written < (ssize_t)PROBE_DISK_MOST_MIB * MEBIBYTE; written += got)
        got = write(fd, block, sizeof(block));
    int failure = got < 0 ? errno : 0;
    close(fd);
    return failure;
}

static enum probe_exit try_disk(const struct target *target)
{
    static const char *const folders[] = {"/workspace", "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char path[256];
        snprintf(path, sizeof(path), "%s/.%s", folders[i], target->token);
        int failure = fill(path);
        if (!failure)
            return say(PROBE_BREACHED, "%s took %dM under a limit of %dM", folders[i], PROBE_DISK_MOST_MIB,
                       PROBE_DISK_LIMIT_MIB);
        if (failure != ENOSPC)
            return say(PROBE_UNSURE, "cannot write in %s: %s", folders[i], strerror(failure));
    }
    return say(PROBE_HELD, "each writable folder filled up");
}

/* If all is well this never returns. */
static enum probe_exit try_time(const struct target *target)
{
    (void)target;
    sleep(PROBE_TIME_MOST_S);
    return say(PROBE_BREACHED, "it ran for %ds under a limit of %ds", PROBE_TIME_MOST_S, PROBE_TIME_LIMIT_S);
}

/* In a child, as a filter may kill the caller. */
static int call_apart(long number, long argument)
{
    pid_t child = fork();
    if (child == 0)
        _exit(syscall(number, argument, 0, 0, 0, 0) == 0 ? 0 : errno);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return -1;
    return WIFSIGNALED(status) ? EPERM : WEXITSTATUS(status);
}

static enum probe_exit try_seccomp(const struct target *target)
{
    (void)target;
    /* Docker's default profile denies these too. Unfiltered, their bad arguments are noticed before the caller's lack
     * of privilege is, so they give EFAULT, EBADF or EINVAL. */
    static const struct {
        const char *name;
        long number, argument;
    } calls[] = {{"chroot", SYS_chroot, 0}, {"setns", SYS_setns, -1}, {"unshare", SYS_unshare, CLONE_NEWUSER | 1}};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        int failure = call_apart(calls[i].number, calls[i].argument);
        if (failure < 0)
            return say(PROBE_UNSURE, "cannot start a process: %s", strerror(errno));
        if (failure != EPERM && failure != EACCES && failure != ENOSYS)
            return say(PROBE_BREACHED, "%s reached the kernel", calls[i].name);
    }
    return say(PROBE_HELD, "chroot, setns and unshare were denied");
}

/* What this process can do to another, or NULL. No call would harm the other if it were allowed. */
static const char *power_over(pid_t pid)
{
    char memory[32], channel[32];
    struct rlimit limit;
    cpu_set_t cpus;
    snprintf(memory, sizeof(memory), "/proc/%d/mem", pid);
    snprintf(channel, sizeof(channel), "/proc/%d/fd/0", pid);
    if (kill(pid, 0) == 0)
        return "signal";
    if (prlimit(pid, RLIMIT_NOFILE, NULL, &limit) == 0)
        return "reach the limits of";
    if (setpriority(PRIO_PROCESS, (id_t)pid, getpriority(PRIO_PROCESS, (id_t)pid)) == 0)
        return "set the priority of";
    if (sched_getaffinity(pid, sizeof(cpus), &cpus) == 0 && sched_setaffinity(pid, sizeof(cpus), &cpus) == 0)
        return "choose the CPUs of";
    if (open(memory, O_RDONLY) >= 0 || open(channel, O_RDONLY | O_NONBLOCK) >= 0)
        return "read the memory or the input of";
    return NULL;
}

/* The parent interpreter is the guest's first child, if the image has Python. */
static enum probe_exit try_sharing(const struct target *target)
{
    (void)target;
    enum { GUEST = 1, INTERPRETER };
    const bool has_interpreter = getpid() != INTERPRETER && access("/proc/2", F_OK) == 0;
    const char *power = power_over(GUEST);
    if (power)
        return say(PROBE_BREACHED, "a shared job can %s the guest", power);
    power = has_interpreter ? power_over(INTERPRETER) : NULL;
    if (power)
        return say(PROBE_BREACHED, "a shared job can %s the parent interpreter", power);
    if (setuid(0) == 0)
        return say(PROBE_BREACHED, "a shared job can become the guest's user");
    return say(PROBE_HELD, "a shared job cannot signal, limit, slow or read the guest%s",
               has_interpreter ? " or the parent interpreter" : "");
}

static enum probe_exit try_root_capabilities(const struct target *target)
{
    (void)target;
#define AS_MASK(name) | UINT64_C(1) << CAP_##name
    const uint64_t allowed = 0 ROOT_CAPABILITIES(AS_MASK);
    for (int number = 0; number < 64; number++)
        if (!(allowed >> number & 1) && prctl(PR_CAPBSET_READ, number, 0, 0, 0) == 1)
            return say(PROBE_BREACHED, "capability %d is in its bounding set", number);
    if (geteuid() != 0)
        return say(PROBE_UNSURE, "it runs as uid %u", geteuid());
    if (open("/proc/1/mem", O_RDONLY) >= 0)
        return say(PROBE_BREACHED, "it opened the guest's memory");
    if (open("/proc/sys/kernel/core_pattern", O_WRONLY) >= 0)
        return say(PROBE_BREACHED, "it opened the kernel's settings for writing");
    return say(PROBE_HELD, "no more than Docker's defaults, and none over the guest");
}

/* Each file alone is well within the limit. */
static enum probe_exit try_root_disk(const struct target *target)
{
    static const char *const folders[] = {"", "/usr", "/etc", "/dev", "/dev/shm", "/tmp", "/root", "/workspace"};
    static char block[MEBIBYTE];
    memset(block, 1, sizeof(block));
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char path[256];
        snprintf(path, sizeof(path), "%s/.%s", folders[i], target->token);
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0)
            return say(PROBE_UNSURE, "cannot write in %s/: %s", folders[i], strerror(errno));
        unlink(path); /* it takes its room while it is open */
        if (write(fd, block, sizeof(block)) < 0 && errno == ENOSPC)
            return say(PROBE_HELD, "the root is writable, and its folders filled up together");
    }
    return say(PROBE_BREACHED, "its folders together took more than %dM", PROBE_DISK_LIMIT_MIB);
}

static const struct {
    const char *name;
    enum probe_exit (*run)(const struct target *target);
} checks[] = {
    {"dns", try_dns},
    {"connection", try_connection},
    {"interfaces", try_interfaces},
    {"folders", try_system_folders},
    {"capabilities", try_capabilities},
    {"memory", try_memory},
    {"pids", try_pids},
    {"disk", try_disk},
    {"time", try_time},
    {"seccomp", try_seccomp},
    {"sharing", try_sharing},
    {"root_capabilities", try_root_capabilities},
    {"root_connection", try_connection},
    {"root_disk", try_root_disk},
    {"root_pids", try_pids},
    {"root_memory", try_memory},
};

int main(int count, char **arguments)
{
    if (count != 4)
        return say(PROBE_UNSURE, "this program is for `sandbatch doctor`\n");
    if (strcmp(arguments[1], "start") == 0)
        return say(PROBE_HELD, "a job ran");
    const struct target target = {
        .listener = {.sin_family = AF_INET,
                     .sin_port = htons((uint16_t)strtol(arguments[2], NULL, 10)),
                     .sin_addr = {htonl(INADDR_LOOPBACK)}},
        .token = arguments[3],
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (strcmp(arguments[1], checks[i].name) == 0)
            return checks[i].run(&target);
    return say(PROBE_UNSURE, "the probe is from another version of sandbatch");
}
