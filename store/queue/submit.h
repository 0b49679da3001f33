/* Puts jobs in the queue. */
#pragma once

#include "jobs/manifest/submission.h"
#include "store/connection/store.h"
#include "store/tokens/tokens.h"

/* Says what an image's name stands for now, so that a set-up is built again when that changes. The caller frees the
 * text, which is NULL if it is not known. */
struct image_lookup {
    char *(*identify)(const struct config *config, const struct spec *spec); /* may be NULL */
    const struct config *config;
};

struct submit_options {
    const char *scope;         /* or NULL */
    const struct token *token; /* whose jobs they are, and whose quota they count against; or NULL */
    int64_t sandbox;           /* the kept sandbox whose steps these are, or 0 */
    struct ids *created;       /* or NULL; gets the ids that are new, and not those of a known `key` */
    const char *deliver;       /* the folder that the jobs' artifacts go to, or NULL */
    const char *on_finish;     /* a shell command that hears of each job, or NULL */
    const json_t *labels;      /* the run's, or NULL */
    bool no_cache;             /* jobs with `cache: true` run all the same */
    struct image_lookup images;
    /* For a firing. Its jobs wait until those of the schedule's earlier firings have finished. */
    const char *schedule;
    const char *manifest; /* the schedule's */
    int64_t scheduled_for_ms;
};

/* All or nothing. Appends an id for each job, in order; a known `key` gives the id that it has. The new jobs are one
 * run. */
MUST_CHECK bool store_submit(struct store *store, const struct submission *submission,
                             const struct submit_options *options, struct ids *out, struct error *err);
/* Writes the large content to the blob folder. That is slow, so whoever calls store_submit inside a transaction calls
 * this before the transaction. */
MUST_CHECK bool submission_stage(struct store *store, const struct submission *submission, struct error *err);
