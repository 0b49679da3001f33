/* Copies one job's output to our stdout and stderr as it appears, in whichever process the job runs. */
#pragma once

#include "store/queue/watch.h"

/* Starts as {0}, or with `attempt` set to the first one to show. */
struct tail {
    int64_t attempt;
    int64_t shown_bytes[2];
    bool attempt_shown;
    bool mid_line; /* stderr's last line has no end yet */
};

/* Shows whatever is new, given the job's present state. */
MUST_CHECK bool tail_advance(struct tail *tail, struct store *store, const char *home, const struct job_state *job,
                             struct error *err);
/* Before a notice: ends a line that the job left open on stderr. */
void tail_end_line(struct tail *tail);
