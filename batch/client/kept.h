/* Kept sandboxes, for the `sandbox` command and the MCP server. Every step is an ordinary job. */
#pragma once

#include "batch/client/request.h"
#include "batch/worker/worker.h"

/* Opens a sandbox with the limits, environment and access of `manifest`, which has no command, and the files of
 * `files`. It is kept by the returned worker, and ends with it. Sets *id, and *job_id to the step that starts it. */
struct worker *kept_open(const struct envelope *envelope, struct store *store, const json_t *manifest,
                         struct request files, int64_t idle_ms, int64_t *id, int64_t *job_id, struct error *err);
/* Queues a step. `changes` has the step's own `command`, `name`, `env`, `labels` and `limits`, or is NULL; the rest is
 * as the sandbox was opened. */
MUST_CHECK bool kept_submit(const struct config *config, struct store *store, int64_t id, const json_t *changes,
                            struct request step, int64_t *job_id, struct error *err);
/* A path in the sandbox as a step's attachment needs it: without "/workspace/" or "./" in front. Borrowed; NULL gives
 * NULL. */
const char *kept_relative_path(const char *path);
