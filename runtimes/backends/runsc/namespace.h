/* The mount namespace that runsc starts in. runsc tells a job that it has the memory that /proc/meminfo shows, unless
 * it manages the cgroup itself, which a delegated one does not allow. So here that file shows the job's limit. */
#pragma once

#include "runtimes/sandbox/machine.h"

/* Like sandbox_spawn. Where no namespace can be had, runsc starts in ours and the job sees the host's memory. */
MUST_CHECK bool namespace_spawn(struct sandbox *box, const struct machine *machine, const struct strings *argv,
                                const struct strings *env, struct error *err);
