/* The order that `needs` and `from` put a submission's jobs in. */
#pragma once

#include "jobs/manifest/manifest.h"

/* Refuses a cycle, too many pairs of jobs, and a need that is neither a name among the manifests nor an id. */
MUST_CHECK bool needs_check(const struct manifest *manifests, size_t count, struct error *err);
