/* A seccomp filter hands each socket(AF_INET) to a thread of the guest, which makes the socket, binds it to the
 * loopback device, and gives it to the caller. Without CAP_NET_RAW that binding cannot be changed. No address is ever
 * read from the caller's memory, so there is no race to win.
 *
 * Only IPv4 TCP is made: a datagram can name another interface in IP_PKTINFO, and an IPv6 bind in its scope id. */

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtimes/guest/pod.h"

/* Both are little-endian, and have no socketcall. Elsewhere the filter allows nothing, and the trial fails. */
#if defined(__aarch64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#endif

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, (action))
#define RETURN_IF(test, value, action) BPF_JUMP(BPF_JMP | (test) | BPF_K, (value), 0, 1), RETURN(action)
#define RETURN_UNLESS(test, value, action) BPF_JUMP(BPF_JMP | (test) | BPF_K, (value), 1, 0), RETURN(action)

enum { X32_CALLS = 0x40000000 };

static const struct sock_filter filter[] = {
    LOAD(arch),
    RETURN_UNLESS(BPF_JEQ, OWN_ARCHITECTURE, SECCOMP_RET_ERRNO | ENOSYS),
    LOAD(nr),
    RETURN_IF(BPF_JGE, X32_CALLS, SECCOMP_RET_ERRNO | ENOSYS),
    RETURN_IF(BPF_JEQ, SYS_io_uring_setup, SECCOMP_RET_ERRNO | EPERM), /* a ring makes sockets without the call */
    RETURN_UNLESS(BPF_JEQ, SYS_socket, SECCOMP_RET_ALLOW),
    LOAD(args[0]),
    RETURN_IF(BPF_JEQ, AF_UNIX, SECCOMP_RET_ALLOW),
    RETURN_IF(BPF_JEQ, AF_NETLINK, SECCOMP_RET_ALLOW),
    RETURN_IF(BPF_JEQ, AF_INET, SECCOMP_RET_USER_NOTIF),
    RETURN(SECCOMP_RET_ERRNO | EAFNOSUPPORT),
};

/* It lasts as long as the process. */
struct maker {
    sem_t listening;
    int listener_fd;
};

static int make_socket(int type, int protocol)
{
    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM || (protocol && protocol != IPPROTO_TCP)) {
        errno = EPERM;
        return -1;
    }
    OWNED_FD int fd = socket(AF_INET, type | SOCK_CLOEXEC, IPPROTO_TCP);
    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo")) == 0 ? TAKE_FD(fd) : -1;
}

static void answer(int listener_fd, const struct seccomp_notif *call)
{
    int type = (int)call->data.args[1];
    OWNED_FD int fd = make_socket(type, (int)call->data.args[2]);
    struct seccomp_notif_addfd gift = {
        .id = call->id,
        .flags = SECCOMP_ADDFD_FLAG_SEND,
        .srcfd = (uint32_t)fd,
        .newfd_flags = type & SOCK_CLOEXEC ? O_CLOEXEC : 0,
    };
    if (fd < 0 || ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0)
        ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = call->id, .error = -errno});
}

static void *make_sockets(void *argument)
{
    struct maker *maker = argument;
    sem_wait(&maker->listening);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(maker->listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            answer(maker->listener_fd, &call);
        else if (errno != ENOENT && errno != EINTR) /* those mean that the caller has gone */
            _exit(1);                               /* with the listener closed, a job could install one of its own */
    }
}

static bool confine(void)
{
    /* The thread starts first, as it alone must be without the filter. */
    struct maker *maker = xcalloc(1, sizeof(*maker));
    pthread_t thread;
    sem_init(&maker->listening, 0, 0);
    if ((errno = pthread_create(&thread, NULL, make_sockets, maker)) != 0)
        return false; // NOLINT(clang-analyzer-unix.Malloc): the process ends
    struct sock_fprog program = {COUNT_OF(filter), (struct sock_filter *)filter};
    maker->listener_fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    if (maker->listener_fd < 0)
        return false;
    sem_post(&maker->listening);

    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "", 0) < 0 && errno == EPERM;
}

bool loopback_confine(bool *held, struct error *err)
{
    /* A filter cannot be taken off again, so a child tries first. */
    pid_t pid = fork();
    if (pid == 0)
        _exit(confine() ? 0 : 1);
    int status = 1;
    *held = pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
    return !*held || confine() || error_errno(err, "cannot confine sockets to loopback");
}
