/* Private to store/: `cache: true`. Everything here needs a write transaction. */
#pragma once

#include "store/queue/lifecycle.h"
#include "store/queue/submit.h"

/* Caches what most jobs of one submission have in common. Starts as {0}. */
struct cache_memo {
    char *image;
    char *runtime;
    const struct policy *policy;
    char *image_id;
    char *host_stamps;
    bool host_is_partial; /* the stamps leave files out */
};

void cache_memo_cleanup(struct cache_memo *memo);

/* Records a new job that has `cache: true`. */
MUST_CHECK bool cache_add(struct store *store, int64_t id, const struct job *job, const struct submit_options *options,
                          struct cache_memo *memo, struct error *err);
/* For such a job whose turn has come. If an earlier success has its key, copies that job's result to it, and sets
 * *source_id to the job that really ran. The caller then ends the job. */
MUST_CHECK bool cache_take(struct store *store, const struct job_row *job, int64_t *source_id, struct error *err);
