/* Reads what is known of jobs: their rows, output and artifacts. Each id has passed client_check_ids. */
#pragma once

#include "batch/client/client.h"
#include "batch/output/artifact_files.h"
#include "batch/output/job_record.h"
#include "store/blobs/content.h"
#include "store/results/query.h"

/* A job's stdout and stderr. Starts as {0}. */
struct outputs {
    struct buffer both[2];
    bool ended; /* until then they hold only the start of what the attempt has printed */
};

void outputs_cleanup(struct outputs *outputs);

/* How much of a job's output has been read. Starts as {0}, or with the first attempt to read. */
struct output_position {
    int64_t attempt;
    int64_t read_bytes[2];
    bool attempt_ended;
};

/* The caller owns each json_t. An attempt of 0 is the latest. */
struct result_operations {
    MUST_CHECK bool (*job_state)(const struct caller *, int64_t id, struct job_state *out, struct error *);
    /* Leaves `out` as {0} for a job that has no set-up. */
    MUST_CHECK bool (*setup_state)(const struct caller *, int64_t id, struct job_state *out, struct error *);
    /* The rows of each job in turn. A job that gc has removed has none. */
    MUST_CHECK bool (*rows)(const struct caller *, const struct ids *, enum job_rows, row_fn *, void *, struct error *);
    MUST_CHECK bool (*columns)(const struct caller *, enum job_rows, struct strings *out, struct error *);
    /* The job's row of `results`, and what `parts` adds to it. */
    json_t *(*job)(const struct caller *, int64_t id, unsigned parts, struct error *);
    MUST_CHECK bool (*output)(const struct caller *, const struct job_state *, const struct output_position *from,
                              struct outputs *out, struct error *);
    /* Where a replay first departs from the record, as store_replay_departure says it. */
    MUST_CHECK bool (*departure)(const struct caller *, int64_t id, struct buffer *out, struct error *);
    MUST_CHECK bool (*artifacts)(const struct caller *, int64_t id, int64_t attempt, struct stored_artifacts *out,
                                 struct error *);
    MUST_CHECK bool (*read_artifact)(const struct caller *, const struct stored_artifact *, sink_fn *, void *,
                                     struct error *);
    MUST_CHECK bool (*pack)(const struct caller *, int64_t id, struct stash *, struct pack *out, struct error *);
    MUST_CHECK bool (*stats)(const struct caller *, struct job_filter, row_fn *, void *, struct error *);
    MUST_CHECK bool (*query)(const struct caller *, const struct query *, row_fn *, void *, struct query_result *out,
                             struct error *);
};

extern const struct result_operations local_results;

#define client_job_state(...) CLIENT_CALL(results->job_state, __VA_ARGS__)
#define client_setup_state(...) CLIENT_CALL(results->setup_state, __VA_ARGS__)
#define client_rows(...) CLIENT_CALL(results->rows, __VA_ARGS__)
#define client_columns(...) CLIENT_CALL(results->columns, __VA_ARGS__)
#define client_job(...) CLIENT_CALL(results->job, __VA_ARGS__)
#define client_departure(...) CLIENT_CALL(results->departure, __VA_ARGS__)
#define client_artifacts(...) CLIENT_CALL(results->artifacts, __VA_ARGS__)
#define client_read_artifact(...) CLIENT_CALL(results->read_artifact, __VA_ARGS__)
#define client_pack(...) CLIENT_CALL(results->pack, __VA_ARGS__)
#define client_stats(...) CLIENT_CALL(results->stats, __VA_ARGS__)
#define client_query(...) CLIENT_CALL(results->query, __VA_ARGS__)

/* The functions below use only those operations, and so work with any implementation. */

/* For artifact_save. It borrows the caller. */
struct artifact_reader client_artifact_reader(const struct caller *caller);
/* One job's rows, as an array of records. */
json_t *client_records(const struct caller *caller, int64_t id, enum job_rows which, struct error *err);
/* The output of `job->attempt`. */
MUST_CHECK bool client_output(const struct caller *caller, const struct job_state *job, struct outputs *out,
                              struct error *err);

/* `retry` is the attempt that begins with these bytes, if an earlier one was followed; else 0. */
typedef bool output_fn(void *context, const struct job_state *job, const struct buffer both[2], int64_t retry,
                       struct error *err);

/* Calls `take` with the output that follows `position`, one attempt at a time up to `job->attempt`. It advances
 * `position` past what it gave. */
MUST_CHECK bool client_follow_output(const struct caller *caller, const struct job_state *job,
                                     struct output_position *position, output_fn *take, void *context,
                                     struct error *err);
/* Fails with CODE_NOT_FOUND if the job has had fewer attempts. */
MUST_CHECK bool job_check_attempt(const struct job_state *job, int64_t attempt, struct error *err);
/* NULL if the list has no such path. */
const struct stored_artifact *artifact_at(const struct stored_artifacts *list, const char *path);

/* Local only: opens an artifact, for a server that gives it out in pieces. */
MUST_CHECK bool client_open_artifact(const struct caller *caller, const struct stored_artifact *artifact,
                                     struct stash *stash, struct blob *out, struct error *err);
