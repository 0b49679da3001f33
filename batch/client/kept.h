/* Kept sandboxes, for the `sandbox` command and the MCP server. Every step is an ordinary job. */
#pragma once

#include "batch/client/client.h"

/* Opens a sandbox with the limits, environment and access of `manifest`, which has no command, and with the files of
 * `files`. The sandbox lasts until the returned worker ends. Sets *id, and adds the job that starts the sandbox to
 * `out`. */
struct worker *kept_open(const struct caller *caller, const json_t *manifest, struct request files, int64_t idle_ms,
                         int64_t *id, struct receipt *out, struct error *err);
/* Queues a step. `changes` has the step's own `command`, `name`, `env`, `labels` and `limits`, or is NULL; the rest,
 * the policy too, is as it was when the sandbox was opened. */
MUST_CHECK bool kept_submit(const struct caller *caller, int64_t id, const json_t *changes, struct request step,
                            struct receipt *out, struct error *err);
/* A sandbox as `sandbox ls --json` prints it, and an array of those, oldest first. A NULL scope means any. */
json_t *kept_record(const struct caller *caller, int64_t id, struct error *err);
json_t *kept_list(const struct caller *caller, const char *scope, bool closed_too, struct error *err);
/* Returns once the sandbox is gone. */
MUST_CHECK bool kept_close(const struct caller *caller, int64_t id, const char *why, struct error *err);
