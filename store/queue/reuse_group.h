/* Jobs with `isolation: shared` may use one another's sandboxes if they are in the same reuse group. A retry or a
 * replay is in the group of its original. */
#pragma once

/* The column job.reuse_kind holds these numbers. */
enum reuse_kind {
    REUSE_NONE = 0,
    REUSE_SUBMISSION = 1, /* the jobs of one matrix, or the jobs of one submission that have no matrix */
    REUSE_TOKEN = 2,      /* all jobs of a token that was made with --shared */
};

struct reuse_group {
    enum reuse_kind kind;
    char key[64]; /* names the group within its store, such as "token 3"; empty for REUSE_NONE */
};
