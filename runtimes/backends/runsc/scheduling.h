/* How the host's scheduler treats a sandbox. gVisor's kernel and the job's process hand control to each other at every
 * system call and page fault, and for a small job that costs more than the work does. These settings change only
 * speed, so one that the host refuses is skipped. */
#pragma once

#include <sched.h>

#include "runtimes/sandbox/backend.h"

struct scheduling {
    cpu_set_t own_cpu; /* empty unless the sandbox is pinned */
    int claim_fd;      /* while pinned: keeps other sandbatch processes from choosing that CPU */
};

/* A shared sandbox that may use at most one CPU gets one to itself, while there is one left. */
void scheduling_choose(const struct profile *profile, struct scheduling *out);
/* For the process that is about to become runsc. It makes only system calls. */
void scheduling_apply(const struct scheduling *scheduling);
void scheduling_cleanup(struct scheduling *scheduling);
