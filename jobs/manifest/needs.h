/* Checks the dependencies that `needs` and `from` make between a submission's jobs. */
#pragma once

#include "jobs/manifest/manifest_list.h"

/* Refuses a cycle, too many pairs of jobs, and a need that is neither a name among the manifests nor an id. Adds each
 * name that some job needs to the set `needed`. */
MUST_CHECK bool needs_check(const struct manifest_list *list, json_t *needed, struct error *err);
/* Whether the manifest's `needs` depend on its matrix. */
bool needs_vary(const struct manifest *manifest);
