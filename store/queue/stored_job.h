/* Reads a job back as it was stored, to run it or to derive another job from it. */
#pragma once

#include "jobs/manifest/spec.h"
#include "jobs/packing/pack.h"
#include "store/connection/store.h"
#include "store/queue/reuse_group.h"

/* Owns its members; starts as {0}. */
struct stored_job {
    int64_t id;
    struct spec *spec;
    struct policy *policy;
    int64_t policy_id;
    struct pack pack; /* only its digest and sizes */
    char *scope;      /* or NULL */
    int64_t run_id;   /* 0 for a job that builds a set-up */
    struct reuse_group reuse;
};

/* An ERROR_INVALID unless the store has all the files that the job starts with. */
MUST_CHECK bool store_read_job(struct store *store, int64_t id, struct stored_job *out, struct error *err);
void stored_job_cleanup(struct stored_job *job);

/* Private to store/: the same without asking about the files. It needs a transaction. A spec or a policy that does not
 * match its digest is a CODE_DAMAGED. */
MUST_CHECK bool stored_job_read(struct store *store, int64_t id, struct stored_job *out, struct error *err);
/* For store/: turns a job that has been read back into what it was before its url and from inputs were gathered. */
MUST_CHECK bool stored_job_ungather(struct store *store, struct stored_job *job, struct error *err);
