/* Private to store/: whether a job gets another attempt. */
#pragma once

#include "jobs/outcome.h"
#include "store/transitions.h"

enum {
    INTERRUPTED_RERUNS_MAX = 5, /* so that a job which brings its worker down cannot do so for ever */
    PASSING_RERUNS_MAX = 3,
};

struct rerun {
    bool again;
    bool charged; /* to the job's retries */
    int64_t delay_ms;
    const char *why_not; /* for a fault that was not the job's, else NULL */
};

/* Pure. */
struct rerun rerun_decide(const struct standing *job, const struct outcome *outcome);
