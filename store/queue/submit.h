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
    struct image_lookup images;
    /* For a firing. Its jobs wait until those of the schedule's earlier firings have finished. */
    const char *schedule;
    int64_t scheduled_for_ms;
};

/* All or nothing. Appends an id for each job, in order; a known `key` gives the id that it has. */
MUST_CHECK bool store_submit(struct store *store, const struct submission *submission,
                             const struct submit_options *options, struct ids *out, struct error *err);

/* Makes a new job of each finished one, from its stored pack, and appends their ids in the same order. All or
 * nothing. Approval is asked again. Where a needed job is retried too, or failed and has been retried since, the new
 * job needs that retry. */
MUST_CHECK bool store_retry(struct store *store, const struct ids *ids, struct ids *out, struct error *err);
/* The same for a token, which may be NULL. In a replay, service calls are answered from the old jobs' transcripts, and
 * the new ones need the very jobs that the old ones did, a set-up among them, and stand in for none. */
MUST_CHECK bool store_retry_for(struct store *store, const struct token *token, const struct ids *ids, bool replay,
                                struct ids *out, struct error *err);
/* Adds the jobs that were skipped because of these, directly or not, and have not been retried. */
MUST_CHECK bool store_add_skipped(struct store *store, struct ids *ids, struct error *err);
/* Takes out the jobs that store_retry would refuse, and those that were skipped because of them, and adds a line to
 * `reasons` for each. */
MUST_CHECK bool store_keep_retryable(struct store *store, struct ids *ids, struct strings *reasons, struct error *err);
