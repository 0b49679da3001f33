/* A dead worker's pods are swept by name, through their folders. This finds the rest by their labels: a pod that was
 * made just as its worker died, or one that a living worker could not delete while the API was away. */
#pragma once

#include "runtimes/backends/kubernetes/cluster.h"

/* Notes in a sandbox's folder that its owner is done with the pod. */
void orphans_mark_abandoned(const char *folder);
/* Call it before sweeping a folder. If its owner is dead, this deletes all that owner's pods at once, so that a sweep
 * waits for them together and only once, even if their node is lost. *waited_ms is how long ago the pod was given up.
 */
MUST_CHECK bool orphans_delete_if_owner_dead(const struct worker_context *worker, const struct cluster *cluster,
                                             const char *folder, int64_t *waited_ms, struct error *err);
/* Deletes this store's orphans, at most once a minute for each owner. A failure only leaves them for the next time. */
void orphans_sweep_if_due(const struct worker_context *worker, const struct cluster *cluster, int stop_fd);
