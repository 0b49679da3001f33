/* Finds where this process may make cgroups. */
#pragma once

#include "runtimes/cgroup/cgroup.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* On v1, the order of the folders. */
enum controller { CONTROLLER_MEMORY, CONTROLLER_PIDS, CONTROLLER_CPU, CONTROLLER_CPUACCT };

struct cgroup_parent {
    int version;
    size_t count; /* on v1 without the cpu controller, only the first two */
    char *folders[CGROUP_FOLDERS_MAX];
    char *cpu_problem; /* NULL, or why its children cannot limit CPU time, with the remedy */
};

/* What it finds holds for the life of the process; a failure does not, as its cause may pass. On v2 the search may move
 * this process to another cgroup. The error names the remedies. */
const struct cgroup_parent *cgroup_parent(struct error *err);

/* This process's cgroup below `top`, in the hierarchy that has `controller` ("" for v2). NULL if there is no such
 * hierarchy. The caller frees it. */
char *cgroup_own_folder(const char *top, const char *controller);
/* Writes a control file of a cgroup's folder. After a failure errno is the call's. */
MUST_CHECK bool cgroup_write(const char *folder, const char *file, struct error *err, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* A control file's text, or "" when it cannot be read. The caller frees it. */
char *cgroup_read(const char *folder, const char *file);
/* Adds the id of each process in a cgroup. */
void cgroup_members(const char *folder, struct strings *out);
