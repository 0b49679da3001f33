/* What a worker can know of the host's CPUs: their cores, their load, and which of them sandboxes have claimed. */
#pragma once

#include "runtimes/backends/runsc/placement.h"

/* How long each CPU had been busy at some moment. */
struct cpu_times {
    int64_t busy_ms[CPU_SETSIZE];
};

/* A descriptor to claim CPUs with. Closing it ends its claims, as does the death of the process. It is -1 where claims
 * would not be seen by all who share the CPUs. */
int host_cpus_open_claims(void);
/* Makes these CPUs the descriptor's only claims. False, with none, if another has claimed one of them. */
bool host_cpus_claim(int claims_fd, const cpu_set_t *cpus);
/* Fills in all but `held` and `busy_percent`. The descriptor's own claims do not count. */
void host_cpus_describe(int claims_fd, struct host_cpus *out);
void host_cpus_read_times(struct cpu_times *out);
