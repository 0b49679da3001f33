/* The mount namespace that runsc starts in. runsc tells a job that it has the memory that /proc/meminfo shows, unless
 * it manages the cgroup itself, which a delegated one does not allow. So here that file shows the job's limit.
 * A job's mounted inputs are pinned here too, at paths that nobody else can change. */
#pragma once

#include "runtimes/backends/runsc/confinement.h"
#include "runtimes/sandbox/machine.h"

/* Where the profile's mount with that index is pinned, if it is an input. The caller frees the result. */
char *namespace_pin(const struct sandbox *box, size_t index);
/* Like sandbox_spawn. If no namespace can be made, a job with no mounted inputs runs, and sees the host's memory. */
MUST_CHECK bool namespace_spawn(struct sandbox *box, const struct machine *machine,
                                const struct confinement *confinement, const struct strings *argv,
                                const struct strings *env, struct error *err);
/* Like process_start, for a program that alone sees the file `source` in place of `target`. */
MUST_CHECK bool namespace_start_with_bind(struct process_plan plan, const char *source, const char *target,
                                          struct process *out, struct error *err);
