/* What the live page shows besides the report. `scope` is NULL for every scope. Members and columns are named as in
 * activity.sql, every string is inert, and the caller owns the result. */
#pragma once

#include "jobs/base/json.h"
#include "store/results/results.h"

/* A search reads this much at each end of a stream. */
enum { SEARCH_END_BYTES = 64 << 10 };

/* Counts and the oldest of the jobs that have not ended, schedules with their recent runs, and the last week's spend;
 * without a scope, the workers too. Its cost does not grow with the finished jobs. */
json_t *store_activity(struct store *store, const char *scope, struct error *err);

/* As store_find_jobs, for a filter that has only a scope and times. It does not read the jobs that came after those. */
MUST_CHECK bool store_newest_jobs(struct store *store, const struct job_filter *filter, int64_t limit, struct ids *out,
                                  struct error *err);
/* A sample of the runs within the filter's scope and times, newest first. `filter->ids` are the newest jobs there. */
json_t *store_recent_runs(struct store *store, const struct job_filter *filter, struct error *err);

/* Looks through the filter's jobs, newest first, for those that hold `text` in any ASCII case or are in the sorted
 * `also`, and stops after a moment. Gives `jobs`; `newest`, the first id that it looked at; the `before` to go on with,
 * which is 0 after the oldest; and the filter's `run`. The job that the text names, as 7 or #7, is in the first answer.
 * With `filter->ids` it looks at all of those. */
json_t *store_search(struct store *store, const struct job_filter *filter, const char *text, const struct ids *also,
                     struct error *err);
