/* Stored set-ups. Each is a job, known by that job's id, and its bytes are that job's artifact. A job that uses one
 * has a need of the kind 'setup' on it. */
#pragma once

#include "jobs/base/json.h"
#include "store/blobs/content.h"
#include "store/connection/rows.h"

/* The rows of the view `setups`, newest first. A NULL scope means any. */
MUST_CHECK bool store_setups(struct store *store, const char *scope, row_fn *take, void *context, struct error *err);
/* An ERROR_INVALID unless each of these jobs builds a set-up. */
MUST_CHECK bool store_check_setups(struct store *store, const struct ids *ids, struct error *err);
/* Takes out of `ids` each set-up that was replaced by a later one of the same recipe and image. */
MUST_CHECK bool store_drop_replaced_setups(struct store *store, struct ids *ids, struct error *err);
/* Sets *id to the set-up that a job uses, or leaves it alone. */
MUST_CHECK bool store_setup_of(struct store *store, int64_t job_id, int64_t *id, struct error *err);
/* Appends {id, action, image_digest} for each set-up in a job's chain, first to last. The last two may be null. */
MUST_CHECK bool store_setup_chain(struct store *store, int64_t job_id, json_t *out, struct error *err);
/* Finds a set-up's tar, for store_stream_artifact. An ERROR_INVALID if it has none. */
MUST_CHECK bool store_setup_tar(struct store *store, int64_t id, struct stored_artifact *tar, struct digest *sha256,
                                struct error *err);
/* Adds the SHA-256 of every set-up's tar. */
MUST_CHECK bool store_setup_digests(struct store *store, struct strings *out, struct error *err);
/* Drops their bytes, so that the next submission builds again; what was installed stays on record. All or nothing: one
 * that is being built, or that an unfinished job needs, is an ERROR_INVALID. */
MUST_CHECK bool store_setups_remove(struct store *store, const struct ids *ids, struct error *err);
