/* Enforces a runsc sandbox's limits, and finds its processes at the end. Normally a cgroup does both. Where there is
 * none and the operator allows it, rlimits and a record of the processes take its place. */
#pragma once

#include "runtimes/backends/runsc/scheduling.h"
#include "runtimes/cgroup/cgroup.h"

struct confinement {
    struct cgroup cgroup; /* empty when there is none */
    struct scheduling scheduling;
    bool complete;
};

/* Before the spawn. Sets the sandbox's duties and records what is enforced. */
MUST_CHECK bool confinement_prepare(struct confinement *confinement, struct sandbox *box, struct error *err);
MUST_CHECK bool confinement_note_start(const struct confinement *confinement, const struct sandbox *box,
                                       struct error *err);
/* Once the guest has answered, and before it gets a job. */
MUST_CHECK bool confinement_complete(struct confinement *confinement, const struct sandbox *box, struct error *err);
void confinement_cleanup(struct confinement *confinement);
/* Kills all that was confined for the sandbox with that folder, and waits until it is gone. */
MUST_CHECK bool confinement_end(const char *folder, struct error *err);
