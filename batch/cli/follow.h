/* What a command shows while it waits: one job's output, the progress of several, and why a job does not start. */
#pragma once

#include "batch/client/wait.h"
#include "batch/command/command.h"
#include "batch/output/progress.h"

/* Starts with only the first three set. */
struct follower {
    const struct caller *caller;
    bool streams; /* the job's output goes to our stdout and stderr */
    bool quiet;   /* no progress, and no word on why a job waits */

    struct output_position shown; /* may be set to the first attempt to show */
    bool mid_line;                /* stderr's last line has no end yet */
    int64_t retried_attempt;      /* the last one whose retry was explained */
    bool wait_explained;
    bool setup_explained;
    int64_t began_ms;
    struct job_progress progress;
    int64_t progress_at_ms; /* when to count next; 0 before the first time */
};

/* Waits as client_wait_or_cancel does or, with no receipt, as client_wait. */
MUST_CHECK bool follow_jobs(struct follower *follower, const struct receipt *receipt, struct waiting *waiting,
                            struct error *err);
/* Shows whatever output is new, given the job's present state. */
MUST_CHECK bool follow_output(struct follower *follower, const struct job_state *job, struct error *err);
/* Before a notice: ends a line that the job left open on stderr. */
void follow_end_line(struct follower *follower);
/* The exit code: 0 if all `count` jobs succeeded, 3 if sandbatch or the runtime failed one, else 1. */
int waiting_exit_code(const struct waiting *waiting, size_t count);
