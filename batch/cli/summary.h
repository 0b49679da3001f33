/* Tells the user how jobs ended, for the commands that wait for them. */
#pragma once

#include "batch/cli/command.h"

/* One line on stderr. */
void summary_notice(const struct job_state *job);
/* A record for each job on stdout, or only for each that did not succeed. */
MUST_CHECK bool summary_print(struct invocation *call, const struct ids *ids, bool failures_only, struct error *err);

/* As timeout(1) and Docker have them. */
enum { EXEC_EXIT_TIMEOUT = 124, EXEC_EXIT_BROKEN = 125 };

/* Follows one submitted job as `exec` does: streams its output, cancels it on a signal, and takes its exit code. */
MUST_CHECK bool summary_follow_like_exec(struct invocation *call, const struct receipt *one, bool execute,
                                         int signal_fd, struct error *err);
/* The same for a step on a terminal, which has shown its output already. */
MUST_CHECK bool summary_await_like_exec(struct invocation *call, const struct receipt *one, int signal_fd,
                                        struct error *err);
