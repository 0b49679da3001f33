/* Private to store/: whether a job gets another attempt. */
#pragma once

#include "jobs/result/outcome.h"
#include "store/queue/transitions.h"

enum {
    INTERRUPTED_ATTEMPTS_MAX = 5, /* so that a job which brings its worker down cannot do so for ever */
    TRANSIENT_ATTEMPTS_MAX = 3,
};

struct next_attempt {
    bool again;
    bool charged; /* to the job's retries */
    int64_t delay_ms;
    const char *why_not; /* for a fault that was not the job's, else NULL */
};

/* Pure. */
struct next_attempt next_attempt_decide(const struct job_row *job, const struct outcome *outcome);
