/* Private to store/: writes a new job's row, for submissions and retries alike. Needs a write transaction. */
#pragma once

#include "store/queue/submit.h"
#include "store/queue/transitions.h"

struct new_job {
    const struct spec *spec;
    const char *spec_json;
    const struct pack *pack; /* only its digest and sizes; NULL for a job that can never run */
    int64_t policy_id;
    int64_t group_id;  /* the first job of its matrix, or 0 */
    int64_t parent_id; /* or 0 */
    int64_t key_index;
    const char *key_digest; /* NULL when the job holds no key */
};

MUST_CHECK bool enqueue(struct store *store, const struct new_job *job, const struct submit_options *options,
                        int64_t *id, struct error *err);
/* Once the needs of all new jobs are in: each of these waits for its own, or is skipped. */
MUST_CHECK bool enqueue_settle(struct store *store, const struct ids *dependants, struct error *err);
/* A finished job with no pack, for a schedule's firing that ran nothing. */
MUST_CHECK bool enqueue_ended(struct store *store, const char *name, const struct submit_options *options,
                              struct status_change change, int64_t *id, struct error *err);

/* Writes the large content to the blob folder. That is slow, so it comes before the transaction. */
MUST_CHECK bool submission_stage(struct store *store, const struct submission *submission, struct error *err);
/* The stored form, which the caller frees. */
char *spec_text(const struct spec *spec);
/* For the stored form of a spec or a policy. What 1.0.0 stored has no digest. */
MUST_CHECK bool stored_text_check(const char *text, const char *sha256, const char *what, struct error *err);
/* What the job takes of a worker's own machine. */
struct limits spec_local_limits(const struct spec *spec);
