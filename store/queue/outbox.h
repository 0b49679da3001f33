/* Finished jobs that the operator's on_finish command has yet to hear of. A job enters in the transaction that ends
 * it and leaves only once the command has succeeded, so each is told at least once. */
#pragma once

#include "store/connection/store.h"

/* From now on, each job that this handle ends enters the outbox. Call it before other threads use the handle. */
void store_outbox_enable(struct store *store);
/* Takes the job that has been due longest. Sets *job_id to 0, and takes no write lock, when none is due. */
MUST_CHECK bool store_outbox_claim(struct store *store, const char *owner, int64_t *job_id, struct error *err);
MUST_CHECK bool store_outbox_done(struct store *store, int64_t job_id, struct error *err);
/* Records why as an event, the first ten times. The job is due again in 5 s, then twice as long each time, up to an
 * hour. */
MUST_CHECK bool store_outbox_failed(struct store *store, int64_t job_id, const char *why, struct error *err);
/* When the next unclaimed job is due, since the epoch; NEVER_MS if there is none. */
MUST_CHECK bool store_outbox_next_ms(struct store *store, int64_t *due_ms, struct error *err);
