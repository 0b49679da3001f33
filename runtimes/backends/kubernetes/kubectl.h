/* One run of kubectl, and what its failure means. Every wait has a deadline and can be cancelled. */
#pragma once

#include "runtimes/backends/kubernetes/cluster.h"

enum answer {
    ANSWER_OK,
    ANSWER_NO_POD,     /* the API says that there is no such pod */
    ANSWER_POD_EXISTS, /* an earlier request created it, though its answer was lost */
    ANSWER_OVER_QUOTA,
    ANSWER_REFUSED,    /* asking again will not help */
    ANSWER_API_DOWN,   /* the request never arrived */
    ANSWER_API_SILENT, /* the request may have arrived, but no answer came */
    ANSWER_LATE,       /* the API answers, but what was awaited did not happen in time */
    ANSWER_CANCELLED,
};

static inline bool answer_is_outage(enum answer answer)
{
    return answer == ANSWER_API_DOWN || answer == ANSWER_API_SILENT;
}

/* Reads what kubectl wrote to stderr, and sets `err` with the remedy. Never ANSWER_OK. */
enum answer kubectl_explain(const char *said, struct error *err);
/* An API that has just restarted refuses everything, until it has read its roles and its namespaces. So for a while
 * after any answer that was an outage, this makes a refusal one too. kubectl_run and kubectl_ask have done it already.
 */
enum answer kubectl_allow_for_restart(enum answer answer, struct error *err);
/* Sets `err` for ANSWER_LATE or ANSWER_CANCELLED, and returns that. */
enum answer kubectl_give_up(enum answer why, struct error *err);

/* How long a call may wait. */
struct wait_limits {
    int64_t deadline_ms; /* steady */
    int64_t outage_ms;   /* how long the API may be away within that */
    int stop_fd;         /* or -1 */
};

/* Gets each line of stdout. True once it has seen enough, which ends kubectl. */
typedef bool line_fn(void *context, const char *line);

/* `arguments` ends with NULL, and `take` may be NULL. At the deadline it gives ANSWER_LATE. `err` is set for all but
 * ANSWER_OK. */
enum answer kubectl_run(const struct cluster *cluster, const char *const *arguments, struct wait_limits limits,
                        line_fn *take, void *context, struct error *err);
/* The same for a request that should be answered at once: silence is ANSWER_API_SILENT. */
enum answer kubectl_ask(const struct cluster *cluster, const char *const *arguments, int stop_fd, line_fn *take,
                        void *context, struct error *err);
