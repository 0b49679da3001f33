/* What a waiting client needs to know of its jobs. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/result/status.h"
#include "store/connection/store.h"

/* Owns its strings. */
struct job_state {
    int64_t id;
    char *name;
    enum status status;
    char *reason;        /* or NULL */
    char *reason_code;   /* or NULL */
    char *cause;         /* of the latest attempt's failure, or NULL */
    int64_t attempt;     /* the latest, or 0 */
    char *owner;         /* while it is claimed, else NULL */
    int exit_code;       /* or UNMEASURED */
    int signal;          /* or 0 */
    int64_t run_id;      /* 0 for a job that builds a set-up */
    int64_t cached_from; /* or 0 */
    int64_t run_ms;      /* or UNMEASURED */
};

/* An unknown id is an ERROR_INVALID. */
MUST_CHECK bool store_job_state(struct store *store, int64_t id, struct job_state *out, struct error *err);
void job_state_cleanup(struct job_state *state);
/* Appends those of the jobs that have another status, or are gone. */
MUST_CHECK bool store_jobs_without_status(struct store *store, const struct ids *ids, enum status status,
                                          struct ids *out, struct error *err);

/* Appends an attempt's exact stdout and stderr. Sets *ended to false, and appends nothing, while it runs. */
MUST_CHECK bool store_attempt_output(struct store *store, int64_t id, int64_t attempt, struct buffer *out,
                                     struct buffer *errors, bool *ended, struct error *err);
