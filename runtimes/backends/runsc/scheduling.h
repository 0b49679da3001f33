/* How the host's scheduler treats a sandbox. gVisor's kernel and the job's process hand control to each other at every
 * system call and page fault, and for most jobs that costs more than the work does. On one CPU a handover wakes no
 * other, so a sandbox is pinned to as many CPUs as its `cpus` while a job works in it. These settings change only
 * speed, so one that the host refuses is skipped.
 *
 * A sandbox is never pinned while it starts. gVisor would count one CPU, and then run a process's threads in turns of
 * 10 ms: beside one busy thread, each system call of another would take that long. */
#pragma once

#include "runtimes/backends/runsc/host_cpus.h"
#include "runtimes/cgroup/cgroup.h"

/* Starts as {0}. */
struct scheduling {
    cpu_set_t pinned; /* or empty */
    bool unsettled;   /* a thread may have been born with the CPUs from before the last change */
    bool has_job;
    int claims_fd; /* only while it has a job; may be -1 */
    /* At the last review. */
    int64_t reviewed_ms, used_ms;
    struct cpu_times *times; /* NULL before the job's first review */
};

/* For the process that is about to become runsc. It makes only system calls. */
void scheduling_become_batch(void);
/* Pins, moves or frees the threads of a cgroup that holds the profile's CPU quota. */
void scheduling_follow_job(struct scheduling *scheduling, const struct cgroup *cgroup, const struct profile *profile,
                           enum job_phase phase);
void scheduling_cleanup(struct scheduling *scheduling, const struct cgroup *cgroup);
