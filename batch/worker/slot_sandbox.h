/* What every slot does with its sandbox, whether that comes from the pool or is kept. */
#pragma once

#include "batch/worker/internal.h"

/* The profile for the slot's job, with its set-up mounted. It starts as {0}. After false, `outcome` says how the job
 * ends. */
MUST_CHECK bool slot_profile(const struct slot *slot, const struct attempt *attempt, struct profile *out,
                             struct outcome *outcome);
void slot_profile_cleanup(struct profile *profile);
/* Destroys a sandbox in which a job may still be running. If it cannot confirm that the sandbox is gone, it turns the
 * outcome into an error, so that the job is not run again. */
void slot_destroy_sandbox(struct slot *slot, struct sandbox *box, struct outcome *outcome);
/* Runs the attempt in a sandbox from the pool, and gives that back. With `last_use` nothing else in the profile's group
 * will want it. */
void slot_run_in_pool(struct slot *slot, const struct attempt *attempt, const struct profile *profile, bool last_use,
                      struct outcome *outcome);
