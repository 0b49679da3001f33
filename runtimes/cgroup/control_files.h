/* Reads and writes the files through which the kernel shows cgroups. */
#pragma once

#include "jobs/base/files.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* This process's cgroup below `top`, in the hierarchy that has `controller` ("" for v2). NULL if there is no such
 * hierarchy. The caller frees it. */
char *cgroup_own_folder(const char *top, const char *controller);
/* Writes a control file of a cgroup's folder. After a failure errno is the call's. */
MUST_CHECK bool cgroup_write(const char *folder, const char *file, struct error *err, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* A control file's text, or "" when it cannot be read. The caller frees it. */
char *cgroup_read(const char *folder, const char *file);
void cgroup_read_lines(const char *folder, const char *file, struct strings *out);
/* Adds the id of each process in a cgroup. */
void cgroup_members(const char *folder, struct strings *out);
