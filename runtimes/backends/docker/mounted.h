/* A job's mounted inputs on Docker. The daemon takes a path, which could lead elsewhere by the time it is mounted, so
 * what the container got is compared with what was checked, before the job is sent. */
#pragma once

#include "runtimes/backends/docker/evidence.h"

/* Refuses a folder that holds a FIFO or a device, if the container shares the host's kernel. The job could use those
 * even through a read-only mount. */
MUST_CHECK bool mounted_check(const struct sandbox *box, const struct daemon *daemon, struct error *err);
/* Adds the flags that such a mount needs besides its bind, and sets the guest's duties. */
void mounted_prepare(struct sandbox *box, const struct daemon *daemon, const struct mount *mount, struct strings *argv);
/* Fails unless Docker mounted the very files that were checked. `ready` has the fields of READY, and `cgroup` is the
 * container's or empty. */
MUST_CHECK bool mounted_confirm(const struct sandbox *box, const struct daemon *daemon, const struct cgroup *cgroup,
                                const struct buffer *ready, struct error *err);
