/* Starts sandboxes from a checkpoint of one that had its preloads imported and had seen no job. */
#pragma once

#include "runtimes/sandbox/sandbox.h"

/* True when the policy permits snapshots and there is something to gain from one. */
static inline bool snapshot_wanted(const struct profile *profile)
{
    return profile->policy->snapshots && profile->preload.count;
}

/* Like sandbox_start, for a generalised profile that waits. It makes the snapshot if need be. NULL with `why` set
 * means that the caller should start cold, and say so. */
struct sandbox *snapshot_start(const struct sandbox_order *order, struct error *why);
/* Removes snapshots that are too old to be used again. */
void snapshot_prune(const struct config *config);
