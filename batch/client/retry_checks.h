/* What the local client checks and says when jobs are to run again, by `retry` or by `resume`. */
#pragma once

#include "batch/client/client.h"

/* Fails unless a confined caller could submit this job now. */
MUST_CHECK bool retry_check_envelope(const struct caller *caller, int64_t id, struct error *err);
void retry_tell_of_changed_mounts(struct store *store, const struct ids *ids);
