/* Which of the host's CPUs a sandbox is best pinned to. This only chooses; scheduling.h finds the facts and acts. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

struct host_cpu {
    int core;         /* the lowest CPU of its core, which SMT siblings share */
    int64_t top_khz;  /* 0 if unknown */
    bool allowed;     /* the worker may run on it */
    bool claimed;     /* another sandbox is pinned to it */
    bool held;        /* this sandbox is pinned to it */
    int busy_percent; /* with other work than this sandbox's; 0 if unknown */
};

struct host_cpus {
    struct host_cpu items[CPU_SETSIZE];
    int count;
    int first; /* among equals, the search starts here */
};

/* Chooses `wanted` CPUs that are allowed and not claimed, or none at all if there are fewer. It prefers those with the
 * least other work on them and on their cores, and leaves a CPU that the sandbox holds only for a clearly better one.
 */
cpu_set_t placement_choose(const struct host_cpus *cpus, int64_t wanted);
