#include "runtimes/backends/runsc/scheduling.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "runtimes/sandbox/profile.h"

/* A claim is a name in the abstract socket namespace, which needs no folder and ends with its process. Nobody listens
 * on it. */
static bool claim(int socket_fd, int cpu)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int size = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "sandbatch-cpu-%d", cpu);
    return bind(socket_fd, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size) == 0;
}

/* Containers share the host's CPUs, but cannot see each other's claims. */
static bool in_container(void)
{
    const ino_t first_pid_namespace = 0xEFFFFFFC; /* the kernel's PROC_PID_INIT_INO */
    struct stat about;
    return stat("/proc/self/ns/pid", &about) < 0 || about.st_ino != first_pid_namespace;
}

/* On one CPU a handover wakes no other, and gVisor does not spin for it. A fresh sandbox is left free, as its start
 * gains more from a second CPU. Two that were pinned together could wait for each other beside an idle CPU. */
void scheduling_choose(const struct profile *profile, struct scheduling *out)
{
    cpu_set_t allowed;
    if (!profile->group || profile_whole_cpus(profile) > 1 || in_container() ||
        sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return;
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && claim(fd, cpu)) {
            CPU_SET(cpu, &out->own_cpu);
            out->claim_fd = TAKE_FD(fd);
            return;
        }
    }
}

void scheduling_apply(const struct scheduling *scheduling)
{
    /* When gVisor wakes a helper thread, that spins until the waker sleeps. Under the usual policy it may take the
     * waker's CPU to do so, for a whole time slice. A batch thread takes no CPU by waking, and has the same share. */
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    if (CPU_COUNT(&scheduling->own_cpu))
        sched_setaffinity(0, sizeof(scheduling->own_cpu), &scheduling->own_cpu);
}

void scheduling_cleanup(struct scheduling *scheduling)
{
    if (CPU_COUNT(&scheduling->own_cpu))
        fd_cleanup(&scheduling->claim_fd);
    CPU_ZERO(&scheduling->own_cpu);
}
