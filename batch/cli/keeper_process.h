/* The background process that keeps a sandbox between `sandbox` commands. */
#pragma once

#include "batch/cli/adhoc.h"

/* Forks, so call it before the store is opened or a thread started. The child opens the sandbox and lives as long as
 * that does. Sets what kept_open sets. */
MUST_CHECK bool keeper_process_start(struct invocation *call, const struct adhoc *job, int64_t idle_ms, int64_t *id,
                                     int64_t *job_id, struct error *err);
