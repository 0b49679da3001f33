/* Private to store/: the changes of a job's status, with all that follows from each. Everything here needs a
 * transaction. */
#pragma once

#include "jobs/result/findings.h"
#include "store/queue/lifecycle.h"

/* The state in which an unclaimed job belongs now: held, needs, overlap or ready. */
MUST_CHECK bool job_next_state(struct store *store, const struct job_row *job, enum queue_state *next,
                               struct error *err);
/* Releases any claim, and moves an unfinished job on to what it now waits for, or ends it from the cache. */
MUST_CHECK bool job_advance(struct store *store, int64_t id, struct error *err);
/* Gives an unfinished job its final status, and releases or skips whatever waited for it. */
MUST_CHECK bool job_end(struct store *store, int64_t id, struct status_change change, struct error *err);
/* Ends a job that was marked for cancelling. */
MUST_CHECK bool job_end_cancelled(struct store *store, const struct job_row *job, struct error *err);
/* For new jobs, once all their needs are stored: each waits, becomes ready or is skipped, by how those have ended. */
MUST_CHECK bool jobs_check_needs(struct store *store, const struct ids *ids, struct error *err);
/* store_cancel with any reason_code. */
MUST_CHECK bool jobs_cancel(struct store *store, const struct ids *ids, enum reason code, const char *why,
                            struct error *err);

/* `attempt` is 0 for what was found before the job ran. */
MUST_CHECK bool findings_put(struct store *store, int64_t id, int64_t attempt, const struct findings *findings,
                             struct error *err);
