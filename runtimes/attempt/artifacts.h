/* Reads the tar of out/ from a sandbox. Nothing in it is trusted: no name in it ever becomes a path on the host. */
#pragma once

#include "jobs/result/outcome.h"
#include "runtimes/attempt/relay.h"

enum { ARTIFACT_FILES_MAX = 10000 };

struct collection {
    int64_t limit_bytes;
    const json_t *guardrails; /* a policy's, or NULL */
    const char *tmp_folder;
    int64_t memory_bytes; /* how much may wait in memory while that folder's disk is full */

    const char *unscanned; /* "out/PATH" of a file that guardrails leave alone, or NULL */
    const char *reserved;  /* the path of an artifact that the host makes, or NULL */
    bool scans_nothing;    /* the files go only to another sandbox */
    bool over_limit;       /* set when a file was left out for want of room */
    char *blocked;         /* set, for the caller to free, when a guardrail dropped a file */
    struct buffer fault;   /* why the guest gave up, if it said; the caller cleans it up */
};

/* Ends the relay at a frame that has no place there, and keeps the words of a FRAME_FAULT. */
void collection_take_unexpected(struct collection *collection, struct relay *relay, const struct frame *frame);

/* Adds the artifacts, their findings and `result` to the outcome, and extends the relay's deadline as bytes arrive.
 * What the sandbox does wrong ends the relay and is no failure; false means that the host could not keep the files. */
MUST_CHECK bool artifacts_receive(struct relay *relay, struct collection *collection, struct outcome *outcome,
                                  struct error *err);
