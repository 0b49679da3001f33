/* Cleans up after dead workers. Any process may do it, at any time. */
#pragma once

#include "jobs/policy/config.h"
#include "store/connection/store.h"

/* Removes each dead worker's sandboxes, and only then releases its jobs. `self` is the caller's name as a worker, or
 * NULL. Sets *others to whether any other worker remains. */
MUST_CHECK bool recover(const struct config *config, struct store *store, const char *self, bool *others,
                        struct error *err);
