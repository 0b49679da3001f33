/* Waits for jobs to end, and runs them itself if asked to and no worker does. */
#pragma once

#include "batch/cli/command.h"
#include "batch/cli/tail.h"

struct follow_options {
    bool execute;  /* run the jobs here unless a worker serves the store */
    int64_t slots; /* for that; 0 for the default */
    bool cancels;  /* a signal cancels the jobs; `signal_fd` is from signals_open */
    int signal_fd;
    struct tail *tail;  /* streams the first job's output; or NULL */
    bool quiet;         /* no progress, and no word on why a job waits */
    int64_t timeout_ms; /* or 0 */
};

struct tally {
    size_t by_status[STATUS_COUNT];
    size_t unfinished; /* not 0 only after the time-out */
    int signal;        /* the one that cancelled the jobs, or 0 */
};

MUST_CHECK bool follow_jobs(struct invocation *call, const struct ids *ids, const struct follow_options *options,
                            struct tally *out, struct error *err);
/* The contract's code: 0 if all succeeded, 3 if sandbatch or the runtime failed one, else 1. */
int tally_exit_code(const struct tally *tally, size_t count);
