/* Kept sandboxes. Their steps are jobs that were submitted with the sandbox's id: its owner claims them in order,
 * and none is ever run twice. */
#pragma once

#include "jobs/manifest/spec.h"
#include "store/connection/store.h"

enum kept_state { KEPT_OPEN, KEPT_CLOSING, KEPT_CLOSED };

const char *kept_state_name(enum kept_state state);

/* Owns its members; starts as {0}. */
struct kept_sandbox {
    int64_t id;
    enum kept_state state;
    char *owner;  /* NULL once closed */
    char *scope;  /* or NULL */
    char *reason; /* why it is closing or closed, else NULL */
    struct spec *spec;
    struct policy *policy;
    int64_t idle_ms; /* it expires after this long without a step */
    int64_t opened_ms;
    int64_t used_ms; /* when a step was last submitted or ended */
};

void kept_sandbox_cleanup(struct kept_sandbox *sandbox);

/* Borrowed throughout. */
struct kept_request {
    const char *owner;
    const char *scope; /* or NULL */
    const struct spec *spec;
    const struct policy *policy;
    int64_t idle_ms;
};

MUST_CHECK bool store_sandbox_open(struct store *store, const struct kept_request *request, int64_t *id,
                                   struct error *err);
/* An unknown id is an ERROR_INVALID. */
MUST_CHECK bool store_sandbox_get(struct store *store, int64_t id, struct kept_sandbox *out, struct error *err);
/* Sets the error for an unknown id, and returns false. */
bool no_such_sandbox(int64_t id, struct error *err);
/* Oldest first. A NULL scope means any. */
MUST_CHECK bool store_sandbox_list(struct store *store, const char *scope, bool closed_too, struct ids *out,
                                   struct error *err);
/* Restarts its idle time. An ERROR_INVALID unless it is open and in this scope. store_submit calls this. */
MUST_CHECK bool store_sandbox_use(struct store *store, int64_t id, const char *scope, struct error *err);

/* Makes an open sandbox KEPT_CLOSING, for its owner to destroy. Waiting steps end with sandbox_closed, and a running
 * one is marked for cancelling. */
MUST_CHECK bool store_sandbox_request_close(struct store *store, int64_t id, const char *why, struct error *err);
/* The same, but only if it has no unfinished step and its idle time is over. Sets *due_ms to when to ask again, since
 * the epoch, or to 0 once it is no longer open. */
MUST_CHECK bool store_sandbox_expire(struct store *store, int64_t id, int64_t *due_ms, struct error *err);
/* For the owner, once the sandbox is gone. `why` is kept unless it was asked to close. */
MUST_CHECK bool store_sandbox_closed(struct store *store, int64_t id, const char *why, struct error *err);
