#include "batch/worker/capacity.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "runtimes/cgroup/cgroup.h"

static int64_t usable_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : sysconf(_SC_NPROCESSORS_ONLN);
}

void capacity_fill_in(struct worker_options *options)
{
    int64_t cpus = usable_cpus();
    if (!options->slots)
        options->slots = cpus;
    if (!options->cpu_millis)
        options->cpu_millis = 1000 * max64(cpus, options->slots);
    if (!options->memory_bytes)
        options->memory_bytes =
            min64(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), cgroup_own_memory_limit()) / 10 * 9;
    if (!options->pool.budget_bytes)
        options->pool.budget_bytes = options->memory_bytes / 4;
    if (!options->pool.idle_ms)
        options->pool.idle_ms = 10 * MINUTE_MS;
    raise_soft_limit(RLIMIT_NOFILE); /* each attempt holds about ten descriptors */
}
