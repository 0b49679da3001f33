#include "runtimes/backends/runsc/host_cpus.h"

#include <ctype.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "runtimes/cgroup/control_files.h"

/* A container may be shown other CPUs and loads than the host has. */
static bool in_container(void)
{
    const ino_t first_pid_namespace = 0xEFFFFFFC; /* the kernel's PROC_PID_INIT_INO */
    struct stat about;
    return stat("/proc/self/ns/pid", &about) < 0 || about.st_ino != first_pid_namespace;
}

/* A claim on CPU n is a lock on byte n of this file. It is one file for all users and homes, even in a service that has
 * its own /tmp, /dev and network. */
int host_cpus_open_claims(void)
{
    return in_container() ? -1 : open("/proc/self/ns/time", O_RDONLY | O_CLOEXEC);
}

static bool is_claimed(int claims_fd, int cpu)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = cpu, .l_len = 1};
    return fcntl(claims_fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

/* The file can only be read, so its locks are shared. Of two who lock a byte at once, at least one sees the other. */
static bool claim(int claims_fd, int cpu)
{
    if (fcntl(claims_fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = cpu, .l_len = 1}) < 0)
        return false;
    return !is_claimed(claims_fd, cpu);
}

static void drop_claims(int claims_fd)
{
    fcntl(claims_fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

bool host_cpus_claim(int claims_fd, const cpu_set_t *cpus)
{
    drop_claims(claims_fd);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, cpus) && !claim(claims_fd, cpu)) {
            drop_claims(claims_fd);
            return false;
        }
    }
    return true;
}

static struct host_cpus topology;

static void read_topology(void)
{
    topology.count = (int)min64(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE);
    for (int cpu = 0; cpu < topology.count; cpu++) {
        OWNED_MEMORY char *folder = xasprintf("/sys/devices/system/cpu/cpu%d", cpu);
        OWNED_MEMORY char *siblings = cgroup_read(folder, "topology/thread_siblings_list");
        OWNED_MEMORY char *top_khz = cgroup_read(folder, "cpufreq/cpuinfo_max_freq");
        topology.items[cpu].core = isdigit(*siblings) ? (int)min64(strtol(siblings, NULL, 10), cpu) : cpu;
        topology.items[cpu].top_khz = strtoll(top_khz, NULL, 10);
    }
}

void host_cpus_describe(int claims_fd, struct host_cpus *out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_topology);
    cpu_set_t allowed = {0};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    out->count = topology.count;
    /* The kernel has put this thread where there was room, and the thread is about to sleep. */
    out->first = (int)max64(sched_getcpu(), 0);
    for (int cpu = 0; cpu < out->count; cpu++) {
        out->items[cpu] = topology.items[cpu];
        out->items[cpu].allowed = CPU_ISSET(cpu, &allowed);
        out->items[cpu].claimed = is_claimed(claims_fd, cpu);
    }
}

void host_cpus_read_times(struct cpu_times *out)
{
    enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, COLUMNS }; /* as in proc_stat(5) */
    const int64_t tick_ms = SECOND_MS / sysconf(_SC_CLK_TCK);
    OWNED_MEMORY char *text = cgroup_read("/proc", "stat");
    /* The first line, which this skips, is the sum. */
    for (char *next = text; (next = strstr(next, "\ncpu"));) {
        const long cpu = strtol(next + strlen("\ncpu"), &next, 10);
        int64_t busy_ticks = 0;
        for (int column = USER; column < COLUMNS; column++) {
            const int64_t ticks = strtoll(next, &next, 10);
            busy_ticks += column == IDLE || column == IOWAIT ? 0 : ticks;
        }
        if (cpu < CPU_SETSIZE)
            out->busy_ms[cpu] = busy_ticks * tick_ms;
    }
}
