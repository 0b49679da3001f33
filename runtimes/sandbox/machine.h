/* Files that describe a machine as small as a sandbox's limits, for a back end to show in place of the host's. Programs
 * size their heaps and their pools of threads by them. */
#pragma once

#include "runtimes/sandbox/backend.h"

#define MACHINE_MEMORY_PATH "/proc/meminfo"
#define MACHINE_CPUS_PATH "/sys/devices/system/cpu/online"

/* Starts as {0}. Paths in the sandbox's folder. */
struct machine {
    char *memory;
    char *cpus; /* NULL when the host has no more CPUs than the sandbox */
};

MUST_CHECK bool machine_write(const struct sandbox *box, struct machine *out, struct error *err);
void machine_cleanup(struct machine *machine);
