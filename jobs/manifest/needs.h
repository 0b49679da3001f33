/* The order that `needs` and `from` put a submission's jobs in. */
#pragma once

#include "jobs/manifest/manifest.h"

/* Refuses a cycle, too many pairs of jobs, and a need that is neither a name among the manifests nor an id. */
MUST_CHECK bool needs_check(const struct manifest *manifests, size_t count, struct error *err);
/* Where the manifest names it, under `needs` or `from`. */
const struct node *place_of_need(const struct manifest *manifest, const char *name);
/* True when ${{ }} stands in what it needs. */
bool needs_vary(const struct manifest *manifest);
