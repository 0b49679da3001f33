/* --deliver: a finished job's artifacts appear at FOLDER/NAME/ID/, whole or not at all, and FOLDER/NAME/latest links
 * to the newest success. */
#pragma once

#include "batch/output/artifact_files.h"
#include "jobs/base/json.h"
#include "store/connection/store.h"
#include "store/queue/watch.h"

/* Makes the folder that the user named, and gives its absolute path, which the caller frees. A delivery never makes
 * it again: a folder that has gone may be on a disk that will be back. `store` is NULL for a server's jobs. */
MUST_CHECK char *delivery_prepare(struct store *store, const char *path, struct error *err);
/* Safe to repeat, after a crash or from several processes at once. */
MUST_CHECK bool delivery_write(struct store *store, int64_t job_id, const char *folder, struct error *err);

struct delivered_job {
    const struct job_state *job;
    const struct stored_artifacts *artifacts;
    struct artifact_reader reader;
    struct store *store; /* knows the earlier deliveries; NULL for a server's job */
};

/* The same for a job from anywhere. */
MUST_CHECK bool delivery_write_job(const struct delivered_job *source, const char *folder, struct error *err);
/* For a command that has waited for these jobs: makes the deliveries that no worker has made yet. `only` limits that to
 * one folder, or is NULL. */
MUST_CHECK bool delivery_complete(struct store *store, const struct ids *ids, const char *only, struct error *err);
/* Adds `deliveries` to a job's record, for a hook. *complete is false while one of them has yet to succeed. */
MUST_CHECK bool delivery_describe(struct store *store, int64_t job_id, json_t *record, bool *complete,
                                  struct error *err);
