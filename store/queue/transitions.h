/* Private to store/: the changes of a job's status, with all that follows from each. Everything here needs a
 * transaction. */
#pragma once

#include "jobs/manifest/spec.h"
#include "jobs/result/findings.h"
#include "store/connection/db.h"

/* What the queue keeps of a job. Owns its strings; starts as {0}. */
struct job_row {
    int64_t id;
    char *name;
    char *scope; /* "" for none */
    enum status status;
    char *reason_code;
    int64_t attempts;
    char *owner;
    int64_t unmet;  /* needs that have yet to succeed, or with `run_when` to end */
    char *run_when; /* NULL, finished or failed */
    bool ungathered;
    bool unapproved;
    bool has_pack;
    bool uses_gateway;
    struct retries retries;
    int64_t retried;       /* further attempts that were charged to `retries` */
    int64_t free_attempts; /* those that were not */
    char *cancel_code;     /* NULL unless someone has asked to cancel it */
    char *cancel_reason;
    int64_t sandbox;
    char *schedule;
    int64_t scheduled_ms;
};

/* An unknown id is an ERROR_INVALID. */
MUST_CHECK bool job_row_read(struct store *store, int64_t id, struct job_row *out, struct error *err);
void job_row_cleanup(struct job_row *job);
bool no_such_job(int64_t id, struct error *err);

/* A status, and why. */
struct status_change {
    enum status status;
    const char *reason_code;
    const char *reason;
};

/* What an unclaimed job waits for next. Only a job that waits for a worker is `ready`. */
MUST_CHECK bool job_next_wait(struct store *store, const struct job_row *job, struct status_change *wait, bool *ready,
                              struct error *err);
/* Releases any claim, and moves an unfinished job on to what it now waits for. */
MUST_CHECK bool job_advance(struct store *store, int64_t id, struct error *err);
/* Gives an unfinished job its final status, and releases or skips whatever waited for it. */
MUST_CHECK bool job_end(struct store *store, int64_t id, struct status_change change, struct error *err);
/* Ends a job that was marked for cancelling. */
MUST_CHECK bool job_end_cancelled(struct store *store, const struct job_row *job, struct error *err);
/* For a new job whose needs have been counted: it waits, runs or is skipped, by how they have ended so far. */
MUST_CHECK bool job_settle_needs(struct store *store, int64_t id, struct error *err);
/* store_cancel with any reason_code. */
MUST_CHECK bool jobs_cancel(struct store *store, const struct ids *ids, enum reason code, const char *why,
                            struct error *err);

/* Records a change of status as an event, and rings for it. */
MUST_CHECK bool job_note(struct store *store, int64_t id, int64_t attempt, const char *kind, const char *detail,
                         struct error *err);
MUST_CHECK bool findings_put(struct store *store, int64_t id, int64_t attempt, const struct findings *findings,
                             struct error *err);
