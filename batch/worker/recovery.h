/* Cleans up after dead workers. Any process may do it, at any time. */
#pragma once

#include "jobs/policy/config.h"
#include "store/connection/store.h"

/* Sweeps each dead owner's sandboxes, and only then releases its jobs. `self` is the caller's own name, or NULL. Sets
 * *others to whether any other owner remains. */
MUST_CHECK bool recover(const struct config *config, struct store *store, const char *self, bool *others,
                        struct error *err);
