/* New jobs from stored ones. A derived job has its original's pack, policy and scope. */
#pragma once

#include "store/queue/stored_job.h"
#include "store/tokens/tokens.h"

enum derivation {
    /* Runs the job again, in the same run, and stands for it from then on. It asks for approval again. Where a needed
     * job is retried too, or failed and has been retried since, the new job needs that retry. */
    DERIVE_RETRY,
    /* A retry that starts from the version of the state that the original saw, and keeps nothing. */
    DERIVE_PINNED_RETRY,
    /* A retry that needs the latest job of each step that its original needed. See repair.h. */
    DERIVE_REPAIR,
    /* Pinned, and its service calls are answered from the original's record. It is in a new run, needs the very
     * jobs that the original did, and does not stand for it. Any retry of a replay is a replay. */
    DERIVE_REPLAY,
    /* Another command in a kept sandbox, with the original's set-up and pinned state. It is in a new run. */
    DERIVE_DEBUG,
};

/* Derives a job from each finished one, in any way but DERIVE_REPAIR and DERIVE_DEBUG, and appends their ids in the
 * same order. All or nothing. The new jobs count against `token`, which may be NULL. */
MUST_CHECK bool store_retry(struct store *store, const struct ids *ids, enum derivation how, const struct token *token,
                            struct ids *out, struct error *err);
/* DERIVE_DEBUG: queues `spec` as a step of the kept sandbox. */
MUST_CHECK bool store_debug(struct store *store, int64_t original_id, const struct spec *spec, int64_t sandbox,
                            int64_t *id, struct error *err);

/* Adds the jobs that were skipped because of these, directly or not, and have not been retried. */
MUST_CHECK bool store_add_skipped(struct store *store, struct ids *ids, struct error *err);
/* Takes out the jobs that store_retry would refuse, and those that were skipped because of them, and adds a line to
 * `reasons` for each. */
MUST_CHECK bool store_keep_retryable(struct store *store, struct ids *ids, struct strings *reasons, struct error *err);

/* For store/, inside a write transaction. */

struct job_row;

/* An ERROR_INVALID says why no job can be derived from this one, with its inputs gathered `afresh` or as they are. */
MUST_CHECK bool job_check_derivable(struct store *store, const struct job_row *job, bool afresh, struct error *err);
/* store_retry, into `copies`, which starts empty. The jobs among the sorted `afresh` gather their inputs again. */
MUST_CHECK bool jobs_derive(struct store *store, const struct ids *ids, enum derivation how, const struct ids *afresh,
                            const struct token *token, struct ids *copies, struct error *err);
