/* A job as it was stored, to run something else in its place. */
#pragma once

#include "store/queue/submit.h"

/* Owns its members; starts as {0}. */
struct stored_job {
    int64_t id;
    struct spec *spec;
    struct policy *policy;
    int64_t policy_id;
    struct pack pack; /* only its digest and sizes */
    char *scope;      /* or NULL */
};

/* An ERROR_INVALID unless the store has all the files that the job starts with. */
MUST_CHECK bool store_read_job(struct store *store, int64_t id, struct stored_job *out, struct error *err);
/* Queues a step of a kept sandbox that has the job's pack and policy, and a spec of its own. */
MUST_CHECK bool store_submit_in_place(struct store *store, const struct stored_job *job, const struct spec *spec,
                                      int64_t sandbox, int64_t *id, struct error *err);
void stored_job_cleanup(struct stored_job *job);
