/* Turns schedules that are due into jobs. Any number of workers may do so at once: a firing happens exactly once. */
#pragma once

#include "store/queue/schedules.h"

/* Fires what is due at `now_ms`, since the epoch, and sets *next_ms to when to call again: NEVER_MS with no
 * schedule. Call it on BELL_WORK too; with nothing due it is one indexed read. A manifest that has become invalid is
 * recorded as an `error` row and is no failure. After a failure, such as a full disk, the firing is still due, and
 * *next_ms is a little later. A long catch-up comes in parts: *next_ms is then `now_ms`. */
MUST_CHECK bool scheduler_fire_due(struct store *store, const struct config *config, int64_t now_ms, int64_t *next_ms,
                                   struct error *err);

/* Reads a manifest as a firing would, and fills in the schedule that it asks for, which first fires after `now_ms`.
 * The envelope is pinned in it. `name` may be NULL, for the manifest's own. */
MUST_CHECK bool schedule_from_manifest(const char *path, const char *name, const struct envelope *envelope,
                                       int64_t now_ms, struct schedule *out, struct error *err);
