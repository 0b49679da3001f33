/* Finds where this process may make cgroups. */
#pragma once

#include "runtimes/cgroup/cgroup.h"
#include "runtimes/cgroup/control_files.h"

/* On v1, the order of the folders. */
enum controller { CONTROLLER_MEMORY, CONTROLLER_PIDS, CONTROLLER_CPU, CONTROLLER_CPUACCT };

struct cgroup_parent {
    int version;
    size_t count; /* on v1 without the cpu controller, only the first two */
    char *folders[CGROUP_FOLDERS_MAX];
    char *cpu_problem; /* NULL, or why its children cannot limit CPU time, with the remedy */
};

/* A success is remembered for the life of the process. After a failure, whose message names the remedies, the next call
 * searches again. On v2 the search may move this process to another cgroup. */
const struct cgroup_parent *cgroup_parent(struct error *err);
/* unified.c: the search on cgroup v2. Do not call it again after a success. */
MUST_CHECK bool cgroup_find_unified(struct cgroup_parent *out, struct error *err);
