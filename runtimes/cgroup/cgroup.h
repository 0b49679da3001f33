/* A fresh cgroup for one sandbox, on cgroup v1 or v2. It holds the limits, counts memory kills and what
 * was used, and finds every process when it is time to end them. */
#pragma once

#include "runtimes/sandbox/backend.h"

enum { CGROUP_FOLDERS_MAX = 4 };

struct cgroup {
    int version;
    size_t count; /* of folders: one on v2; on v1 one for each controller, and two may be the same */
    char *folders[CGROUP_FOLDERS_MAX];
    int join_fds[CGROUP_FOLDERS_MAX];
    bool limits_swap;        /* false where the kernel does not count swap */
    const char *cpu_problem; /* NULL, or why cgroup_limit_cpu cannot be used, with the remedy */
};

/* Makes the cgroup, with its limits on memory (no swap, if it can) and on tasks. Its folders are first written to the
 * file `record`, so that cgroup_remove can find them after a crash. Clean up after a failure too. */
MUST_CHECK bool cgroup_create(const char *name, const char *record, int64_t memory_bytes, int64_t tasks,
                              struct cgroup *out, struct error *err);
MUST_CHECK bool cgroup_limit_cpu(const struct cgroup *cgroup, int64_t cpu_millis, struct error *err);
/* Reads memory kills, faults at the limit, CPU time, and memory now and at its peak (on v2, since Linux 5.19). */
void cgroup_observe(const struct cgroup *cgroup, struct evidence *evidence);
/* Makes the peak begin again at the memory in use now. False on v2, or without the right to write there. */
bool cgroup_restart_peak(const struct cgroup *cgroup);
/* The CPU time used so far, or UNMEASURED. */
int64_t cgroup_cpu_ms(const struct cgroup *cgroup);
/* Adds the id of each thread in it. */
void cgroup_threads(const struct cgroup *cgroup, struct strings *out);
/* Frees the struct. The cgroup itself stays until cgroup_remove. */
void cgroup_cleanup(struct cgroup *cgroup);

bool cgroup_host_has_swap(void);
/* The tightest memory limit above this process; INT64_MAX if there is none. It changes nothing. */
int64_t cgroup_own_memory_limit(void);

/* Kills every process in the recorded cgroup, waits until they are gone, and removes it. No record is no error. */
bool cgroup_remove(const char *record, struct error *err);
