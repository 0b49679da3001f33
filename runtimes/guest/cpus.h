/* A sandbox with no gofer can be given no file of the host's, so there the guest mounts the list of online CPUs itself.
 * It is started as gVisor's root for that, and gives up all privileges before it takes a job. */
#pragma once

#include "jobs/base/error.h"

/* sandbatch-guest --online-cpus LIST */
#define GUEST_CPUS_ARGUMENT "--online-cpus"

/* Does nothing unless those are the arguments. After a failure the guest must exit. */
MUST_CHECK bool cpus_mount_list(int argc, char **argv, struct error *err);
