/* The tokens with which others call `serve`. Only a digest of each secret is stored. */
#pragma once

#include "store/connection/rows.h"
#include "store/connection/store.h"

enum role { ROLE_SUBMIT, ROLE_READ, ROLE_ADMIN };
/* In that order, and ending with NULL. */
extern const char *const role_names[];

/* One that the store has filled in owns its strings. Starts as {0}. */
struct token {
    int64_t id; /* never used again, unlike its name */
    const char *name;
    enum role role;
    const char *scope;   /* or NULL */
    const char *policy;  /* or NULL */
    int64_t max_queued;  /* counts held jobs too; 0 for no limit */
    int64_t max_running; /* 0 for no limit */
    int64_t max_schedules;
    bool shared; /* its jobs may reuse one another's sandboxes, whichever submission they came in */
};

void token_cleanup(struct token *token);

/* Gives the new token's secret, which the caller frees. A name that is taken is an ERROR_INVALID. */
MUST_CHECK char *store_token_add(struct store *store, const struct token *token, struct error *err);
/* Fails with CODE_UNAUTHENTICATED unless a token has this secret. */
MUST_CHECK bool store_token_find(struct store *store, const char *secret, struct token *out, struct error *err);
/* The same by its id. */
MUST_CHECK bool store_token_get(struct store *store, int64_t id, struct token *out, struct error *err);
/* A row for each, with how many jobs it has queued and running. */
MUST_CHECK bool store_tokens(struct store *store, row_fn *take, void *context, struct error *err);
/* Its schedules are paused. Its jobs stay, and *unfinished says how many of them have yet to end. */
MUST_CHECK bool store_token_remove(struct store *store, const char *name, int64_t *unfinished, struct error *err);

/* Private to store/, for a write transaction that has added the jobs after `newest_before`. Fails with
 * CODE_QUOTA_EXCEEDED if the token now has too many queued, and if it has been removed meanwhile. It may be NULL. */
MUST_CHECK bool token_admit_jobs(struct store *store, const struct token *token, int64_t newest_before,
                                 struct error *err);
