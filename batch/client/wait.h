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
    /* Sees the first unfinished job at every look, and each job once it has ended. It may bring `look_at_ms` or the
     * deadline forward. */
    bool (*watch)(struct waiting *waiting, const struct job_state *job, struct error *err);
    void *context;

    /* How far it has come. Starts as zeros, and another client_wait goes on from there. */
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
/* For a command that has submitted jobs, with `stop_fd` from signals_open: waits for them, and then ends the client's
 * worker. A signal withdraws the jobs, and only those that it cancelled are waited for and counted. */
MUST_CHECK bool client_wait_or_cancel(const struct caller *caller, const struct receipt *receipt,
                                      struct waiting *waiting, struct error *err);
