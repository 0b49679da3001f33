/* Evidence about a container: from its cgroup while that can be read, and else from the daemon's events, which outlast
 * the container. `docker inspect` would not do: older daemons set OOMKilled only once the container has ended. */
#pragma once

#include "runtimes/backends/docker/daemon.h"
#include "runtimes/cgroup/cgroup.h"

/* Finds a running container's cgroup on this machine, for cgroup_observe. Leaves `out` empty if there is none. */
void container_find_cgroup(const char *id, struct cgroup *out);
/* The cgroup's memory limit, or UNMEASURED where it has none. */
int64_t container_memory_limit(const struct cgroup *cgroup);
/* Sets the count of memory kills, and a fault if someone else killed the container or the daemon does not answer. */
void container_ask_daemon(const struct daemon *daemon, const char *id, struct evidence *evidence);
