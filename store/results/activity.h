/* What the live page shows besides the report. `scope` is NULL for every scope. Members and columns are named as in
 * activity.sql, every string is inert, and the caller owns the result. */
#pragma once

#include "jobs/base/json.h"
#include "store/connection/store.h"

/* Counts and the oldest of the jobs that have not ended, schedules, and the last week's spend; without a scope, the
 * workers too. Its cost does not grow with the finished jobs. */
json_t *store_activity(struct store *store, const char *scope, struct error *err);

/* Looks for `text`, in any ASCII case, in names, statuses, reasons, labels, params and the last 64 KiB of each stream.
 * It goes back from the id `before`, or from the newest job if that is 0, and stops after a moment. Gives `jobs`, and
 * the `before` to go on with, which is 0 after the oldest. The job whose id is the text comes first of all. */
json_t *store_search(struct store *store, const char *scope, const char *text, int64_t before, struct error *err);
