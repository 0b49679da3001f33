/* States: the folder that each successful job leaves to the next one with the same scope and `state`. Every change is a
 * new version, numbered from 1. A job holds its state for as long as it is running, which the queue sees to. */
#pragma once

#include "jobs/result/state_content.h"
#include "store/blobs/content.h"
#include "store/connection/rows.h"

struct state_name {
    const char *scope; /* "" for none */
    const char *name;
};

/* Rows of the view `states`: every version of one state, or the latest of each if the name is NULL. A NULL scope is
 * any. */
MUST_CHECK bool store_state_list(struct store *store, struct state_name state, row_fn *take, void *context,
                                 struct error *err);
/* Version 0 is the latest. */
MUST_CHECK bool store_state_open(struct store *store, struct state_name state, int64_t version, struct stash *stash,
                                 struct state_content *out, struct error *err);

/* These three are refused while a job holds the state, since one of the two changes would be lost. */
MUST_CHECK bool store_state_put(struct store *store, struct state_name state, const struct state_content *content,
                                int64_t *version, struct error *err);
/* Makes a copy of version *from the latest. 0 stands for the one before the latest, or before what that is a copy of.
 */
MUST_CHECK bool store_state_rollback(struct store *store, struct state_name state, int64_t *from, int64_t *version,
                                     struct error *err);
MUST_CHECK bool store_state_remove(struct store *store, struct state_name state, struct error *err);

/* The rest is private to store/, and the first two need a write transaction. */

/* Has a new job start from the version that the original saw, and keep nothing. Fails if that version is gone. */
MUST_CHECK bool state_pin(struct store *store, int64_t id, int64_t original_id, struct error *err);
/* Makes what the job left the latest version, unless the job is pinned. */
MUST_CHECK bool state_commit(struct store *store, int64_t job_id, const struct state_content *content,
                             struct error *err);
/* Adds the version that a claimed job is to see to its pack. */
MUST_CHECK bool state_add_to_pack(struct store *store, int64_t job_id, struct stash *stash, struct pack *pack,
                                  struct error *err);
