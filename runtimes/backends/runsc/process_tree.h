/* A process and its descendants, for a sandbox with no cgroup to find them by. Each is known by its id, its start time
 * and the boot, so a record can never name an unrelated process. */
#pragma once

#include <sys/types.h>

#include "jobs/base/error.h"

/* Appends `head`, which must be our unreaped child, and its descendants of the moment to the file `record`. */
MUST_CHECK bool process_tree_record(const char *record, pid_t head, struct error *err);
/* Kills the recorded processes and their descendants, and waits until they have ended. No record is no error. */
MUST_CHECK bool process_tree_end(const char *record, struct error *err);
