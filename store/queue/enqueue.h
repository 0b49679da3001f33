/* Private to store/: writes new runs and new jobs. Every job that can run comes from job_create, whether it was
 * submitted or derived from another. Needs a write transaction. */
#pragma once

#include "store/queue/reuse_group.h"
#include "store/queue/submit.h"
#include "store/queue/transitions.h"

/* Records a submission or a firing. `manifest` may be NULL. */
MUST_CHECK bool run_create(struct store *store, const struct submit_options *options, const char *manifest, int64_t *id,
                           struct error *err);

/* Borrowed throughout. */
struct new_job {
    const struct spec *spec;
    const char *spec_json;
    const struct pack *pack; /* only its digest and sizes; NULL for a job that can never run */
    int64_t policy_id;
    int64_t run_id;    /* 0 for a job that builds a set-up */
    int64_t parent_id; /* the job that it is a retry or a replay of, or 0 */
    struct reuse_group reuse;
    bool has_needs; /* it waits until the caller has stored them and called jobs_check_needs */
    int64_t key_index;
    const char *key_digest; /* NULL when the job holds no key */
};

/* Writes the job's row, in its first state. The caller adds the parts of its pack. */
MUST_CHECK bool job_create(struct store *store, const struct new_job *job, const struct submit_options *options,
                           int64_t *id, struct error *err);
/* Records a firing that ran nothing, as a run with one finished job that has no pack. */
MUST_CHECK bool enqueue_ended(struct store *store, const char *name, const struct submit_options *options,
                              struct status_change change, int64_t *id, struct error *err);

/* What the job takes of a worker's own machine. */
struct limits spec_local_limits(const struct spec *spec);
