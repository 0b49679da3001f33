/* Tells the user how jobs ended, for the commands that wait for them. */
#pragma once

#include "batch/command/command.h"

/* One line on stderr. */
void summary_notice(const struct job_state *job);
/* A record for each job on stdout, or only for each that did not succeed. */
MUST_CHECK bool summary_print(struct invocation *call, const struct ids *ids, bool failures_only, struct error *err);

/* The exit codes of `exec`, which match those of timeout(1) and Docker. */
enum { EXEC_EXIT_TIMEOUT = 124, EXEC_EXIT_BROKEN = 125 };

enum exec_kind {
    EXEC_JOB,           /* runs here, unless a worker serves the store */
    EXEC_STEP,          /* runs in a kept sandbox */
    EXEC_TERMINAL_STEP, /* the same, and its terminal shows its output */
};

/* Follows one submitted job as `exec` does: streams its output, cancels it on a signal, and takes its exit code. */
MUST_CHECK bool summary_follow_like_exec(struct invocation *call, const struct receipt *one, enum exec_kind kind,
                                         int signal_fd, struct error *err);

/* Waits for the jobs, runs them if no worker does, prints how they ended and sets the exit code, as `run` does. `told`
 * has the findings that were printed at submission. It is NULL for stored jobs, which bring their own delivery. */
MUST_CHECK bool summary_follow_like_run(struct invocation *call, const struct receipt *jobs,
                                        const struct findings *told, int signal_fd, struct error *err);

/* The flags of the commands that wait for jobs as `run` does. */
/* clang-format off */
#define RUN_WAIT_FLAGS \
    {"jobs", 'j', "N", "jobs at once when no worker is running (default: the number of CPUs)"}, \
    {"quiet", 'q', NULL, "print nothing unless a job does not succeed"}
/* clang-format on */
