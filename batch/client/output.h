/* A job's stdout and stderr, while it runs and afterwards. */
#pragma once

#include "batch/client/client.h"

/* Starts as {0}. */
struct outputs {
    struct buffer both[2];
    bool ended; /* until then they are only the head of what the attempt has printed so far */
};

void outputs_cleanup(struct outputs *outputs);
/* Gives those of `job->attempt`. */
MUST_CHECK bool client_output(const struct caller *caller, const struct job_state *job, struct outputs *out,
                              struct error *err);

/* How far a job's output has been followed. Starts as {0}, or with the first attempt to read. */
struct output_position {
    int64_t attempt;
    int64_t read_bytes[2];
    bool attempt_ended;
};

/* `retry` is the attempt that begins with these bytes, if an earlier one was followed; else 0. */
typedef bool output_fn(void *context, const struct job_state *job, const struct buffer both[2], int64_t retry,
                       struct error *err);

/* Hands over what is new, attempt by attempt up to `job->attempt`, and moves the position on. */
MUST_CHECK bool client_follow_output(const struct caller *caller, const struct job_state *job,
                                     struct output_position *position, output_fn *take, void *context,
                                     struct error *err);
