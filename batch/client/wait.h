/* The one way to wait for jobs: fill in a `struct waiting`, and call client_wait. */
#pragma once

#include "batch/client/client.h"

struct waiting {
    /* What to wait for, and how. Zero means none. */
    const struct ids *ids; /* checked by whoever named them */
    int64_t sandbox;       /* a kept sandbox, until it is gone */
    int64_t deadline_ms;   /* steady */
    int stop_fd;           /* the wait ends when this is readable */
    bool execute;          /* run the jobs here, unless a worker serves the store */
    /* Called with the first unfinished job each time the wait checks on it, and once with each job that has ended. It
     * may set `look_at_ms` or the deadline to an earlier time. */
    bool (*watch)(struct waiting *waiting, const struct job_state *job, struct error *err);
    void *context;

    /* The wait's progress. It starts as zeros, and a later client_wait continues from it. */
    size_t ended;                   /* how many of `ids`, counted from the first, have ended */
    size_t by_status[STATUS_COUNT]; /* of those; one that was not needed counts as a success */
    int64_t look_at_ms;             /* unless a job changes before */
    bool stopped;                   /* by `stop_fd` */
    int signal;                     /* the one that ended client_wait_or_cancel, or 0 */
};

/* For an implementation of client_wait: counts the next of `ids`, which has ended. */
static inline void waiting_count_ended(struct waiting *waiting, const struct job_state *job)
{
    const bool not_needed = same_text(job->reason_code, reason_name(REASON_NOT_NEEDED));
    waiting->by_status[not_needed ? STATUS_SUCCEEDED : job->status]++;
    waiting->ended++;
}

/* client_wait on a local store. Returns when all has ended, at the deadline, or on `stop_fd`. Meanwhile it releases
 * the jobs of dead workers. */
MUST_CHECK bool local_wait(const struct caller *caller, struct waiting *waiting, struct error *err);
/* Waits for the jobs that a command has submitted, and then stops the client's worker. `stop_fd` must come from
 * signals_open. A signal cancels the jobs that the command created. From then on only those are waited for and
 * counted. */
MUST_CHECK bool client_wait_or_cancel(const struct caller *caller, const struct receipt *receipt,
                                      struct waiting *waiting, struct error *err);
