/* Private to store/: where a job stands in the queue, and the one function that changes that. lifecycle.c has the table
 * of states and moves. transitions.h decides which move to make, and what follows from it for other jobs. Everything
 * here needs a transaction. */
#pragma once

#include "jobs/manifest/spec.h"
#include "store/connection/db.h"

enum queue_state {
    QUEUE_NEW,
    QUEUE_HELD,
    QUEUE_NEEDS,
    QUEUE_OVERLAP,
    QUEUE_BACKOFF,
    QUEUE_READY,
    QUEUE_GATHERING,
    QUEUE_RUNNING,
    QUEUE_ENDED,
};

/* The queue's columns of a job. Owns its strings; starts as {0}. */
struct job_row {
    int64_t id;
    char *name;
    char *scope; /* "" for none */
    enum queue_state state;
    enum status status;
    char *reason_code;
    int64_t attempts;
    char *owner;     /* the worker that has claimed it, or NULL */
    int64_t unmet;   /* how many of its needs have yet to succeed or, with `run_when`, to end */
    char *run_when;  /* NULL, "finished" or "failed" */
    bool ungathered; /* its url and from inputs are not in its pack yet */
    bool unapproved; /* its policy asks for approval, and nobody has given it */
    bool has_pack;
    bool uses_gateway;
    bool uses_cache;
    struct retries retries;
    int64_t retried;       /* further attempts that were charged to `retries` */
    int64_t free_attempts; /* further attempts that were not, such as after a worker's death */
    char *cancel_code;     /* NULL unless someone has asked to cancel it */
    char *cancel_reason;
    int64_t sandbox; /* the kept sandbox whose step it is, or 0 */
    char *schedule;
    int64_t scheduled_ms;
};

/* An unknown id is an ERROR_INVALID. */
MUST_CHECK bool job_row_read(struct store *store, int64_t id, struct job_row *out, struct error *err);
void job_row_cleanup(struct job_row *job);
/* Sets that error, and returns false. */
bool no_such_job(int64_t id, struct error *err);

/* A status as users see it, and why the job has it. */
struct status_change {
    enum status status;
    const char *reason_code;
    const char *reason;
};

/* The value of the column job.queue_state. */
const char *queue_state_name(enum queue_state state);
/* What users see of a job in any state but QUEUE_ENDED. */
struct status_change queue_state_status(enum queue_state state);

struct move {
    enum queue_state to;
    const char *reason;          /* replaces the state's usual reason, unless it is NULL */
    const char *owner;           /* for QUEUE_GATHERING and QUEUE_RUNNING */
    int64_t due_ms;              /* for QUEUE_BACKOFF */
    struct status_change ending; /* for QUEUE_ENDED */
};

/* Fails unless the table allows this move. */
MUST_CHECK bool move_check(const struct job_row *job, enum queue_state to, struct error *err);
/* Checks the move and writes it. A move to QUEUE_RUNNING counts an attempt. `job` must be up to date, and is not
 * afterwards. */
MUST_CHECK bool job_move(struct store *store, const struct job_row *job, struct move move, struct error *err);

/* Adds an event to the job, and wakes whoever waits for results. `attempt` may be 0. */
MUST_CHECK bool job_note(struct store *store, int64_t id, int64_t attempt, const char *kind, const char *detail,
                         struct error *err);
