/* Reads stored content: packs and artifacts. What is opened here is a copy or an open file, so it holds no
 * transaction and stays readable whatever gc does; only a large piece is opened when it is read. All of it is checked
 * against its digest before it is given out. */
#pragma once

#include "jobs/packing/pack.h"
#include "store/connection/store.h"

/* Keeps opened blobs readable until it is cleaned up. Starts as {0}. */
struct stash {
    struct spool *spool;
    int *fds;
    size_t fd_count;
    struct blob **lists; /* of pieces */
    size_t list_count;
    struct strings paths;
};

void stash_cleanup(struct stash *stash);

MUST_CHECK bool store_open_blob(struct store *store, int64_t id, struct stash *stash, struct blob *out,
                                struct error *err);
/* An ERROR_INVALID for a job that has no pack. */
MUST_CHECK bool store_job_pack(struct store *store, int64_t id, struct stash *stash, struct pack *out,
                               struct error *err);

struct stored_artifact {
    char *path;
    int64_t size_bytes;
    int64_t blob_id;
    bool executable;
    int64_t job_id; /* these two as store_artifacts was asked */
    int64_t attempt;
};

/* Starts as {0}. */
struct stored_artifacts {
    struct stored_artifact *items;
    size_t count;
};

void stored_artifacts_cleanup(struct stored_artifacts *list);
/* Appends an attempt's artifacts, by path. Attempt 0 is the latest. */
MUST_CHECK bool store_artifacts(struct store *store, int64_t id, int64_t attempt, struct stored_artifacts *out,
                                struct error *err);
MUST_CHECK bool store_open_artifact(struct store *store, const struct stored_artifact *artifact, struct stash *stash,
                                    struct blob *out, struct error *err);
/* Streams it without a temporary file. */
MUST_CHECK bool store_stream_artifact(struct store *store, const struct stored_artifact *artifact, sink_fn *sink,
                                      void *context, struct error *err);
