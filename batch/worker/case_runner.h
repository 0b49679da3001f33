/* Runs a job that has `cases`. It compiles once, and then each case is a run of its own, as if it were a shared job:
 * the sandbox is emptied between two cases, and replaced if one has left a trace or brought it down. A sandbox gets the
 * job's files and one case's input. The expected output stays here, and is compared here. */
#pragma once

#include "batch/worker/internal.h"

/* Always gives a verdict in `outcome`, which starts blank. The profile says whether its sandboxes are reused. */
void cases_run(struct slot *slot, const struct attempt *attempt, const struct profile *profile,
               struct outcome *outcome);
