/* Finds where this process may make cgroups. */
#pragma once

#include "runtimes/cgroup.h"

/* On v1, the order of the folders. */
enum controller { CONTROLLER_MEMORY, CONTROLLER_PIDS, CONTROLLER_CPU, CONTROLLER_CPUACCT };

struct cgroup_parent {
    int version;
    size_t count;
    char *folders[CGROUP_FOLDERS_MAX];
};

/* Looks once a process, and gives the same answer from then on. The error names the remedies. */
const struct cgroup_parent *cgroup_parent(struct error *err);

/* Writes a control file of a cgroup's folder. After a failure errno is the call's. */
bool cgroup_write(const char *folder, const char *file, struct error *err, const char *format, ...) PRINTF_LIKE(4, 5);
/* A control file's text, or "" when it cannot be read. The caller frees it. */
char *cgroup_read(const char *folder, const char *file);
