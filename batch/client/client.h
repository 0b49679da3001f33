/* The layer behind every front door. A command, an MCP server and a token differ only in their caller: they parse, ask
 * here, and print. Safe from several threads, except for client_stop and client_cleanup. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "batch/worker/worker.h"
#include "store/queue/watch.h"
#include "store/results/results.h"
#include "store/tokens/tokens.h"

/* The threads that are in client_wait: see waiters.h. */
struct waiters {
    pthread_mutex_t lock;
    struct bell *fifo;
    struct waiter *first;
    struct waiter *listener;
    _Atomic int64_t recover_at_ms; /* when to look for dead workers next */
};

/* A connection to the store, and a worker for the jobs that this process runs itself. Starts with only `config` and,
 * if the defaults will not do, `options` set. */
struct client {
    const struct config *config;
    struct worker_options options;
    struct store *store; /* after client_open */
    pthread_mutex_t lock;
    struct worker *worker;
    struct waiters waiters;
};

/* Whether a worker has stopped by itself. */
bool worker_has_ended(const struct worker *worker);

/* Does nothing if it is open. */
MUST_CHECK bool client_open(struct client *client, struct error *err);
/* A worker on the client's store that the caller starts and owns, as `work` and `serve` do. */
struct worker *client_new_worker(struct client *client, const struct worker_options *options, struct error *err);
/* Has the client's own worker run these jobs and all that they need. */
MUST_CHECK bool client_work(struct client *client, const struct ids *ids, struct error *err);
/* Sets *working to whether it has a worker. False, once, after that has given up, as on a full disk. */
MUST_CHECK bool client_check_worker(struct client *client, bool *working, struct error *err);
/* Ends the worker, if there is one, and waits until its sandboxes are gone. */
MUST_CHECK bool client_stop(struct client *client, enum worker_stop stop, struct error *err);
/* Interrupts the worker, and closes the store. */
void client_cleanup(struct client *client);

/* Who acts, and within which bounds. Borrowed throughout. */
struct caller {
    struct client *client;           /* open */
    const struct envelope *envelope; /* its scope, what is pinned, and the paths that it may read */
    const char *who;                 /* for the record; NULL for this process's user */
    const char *deliver;             /* the folder that its jobs' artifacts go to, from delivery_prepare; or NULL */
    bool pins_state;                 /* its retries start from the state that the original saw, and keep nothing */
    bool confined;                   /* to it, nothing exists outside its scope */
    const struct token *token;       /* its role, its quotas and the name on its jobs; NULL for the operator */
};

enum right {
    RIGHT_RUN,     /* to submit, retry and cancel */
    RIGHT_SEE_ALL, /* to read across scopes, as SQL and metrics do */
    RIGHT_REVIEW,  /* to approve and reject */
};

/* Fails with CODE_NOT_PERMITTED. The calls below ask for themselves. */
MUST_CHECK bool caller_check_right(const struct caller *caller, enum right right, struct error *err);

/* A job that a command or a tool made up. `request` may leave `manifest` NULL: it is taken from the JSON. */
struct submission *request_prepare(const struct envelope *envelope, const json_t *manifest, struct request request,
                                   struct error *err);

/* What a submission gave. Starts as {0}. */
struct receipt {
    struct ids ids;     /* one for each job, in order */
    struct ids created; /* without those that a `key` stood for already */
};

void receipt_cleanup(struct receipt *receipt);

/* All or nothing. They append to the receipt. `sandbox` is the kept sandbox whose step this is, or 0. */
MUST_CHECK bool client_submit(const struct caller *caller, const struct submission *submission, int64_t sandbox,
                              struct receipt *out, struct error *err);
MUST_CHECK bool client_retry(const struct caller *caller, const struct ids *ids, bool replay, struct receipt *out,
                             struct error *err);

/* As store_find_jobs, among the jobs that the caller may see. */
MUST_CHECK bool client_find(const struct caller *caller, struct job_filter filter, int64_t limit, struct ids *out,
                            struct error *err);
/* An ERROR_INVALID unless each job exists and the caller may see it. It does not tell which of the two. */
MUST_CHECK bool client_check_ids(const struct caller *caller, const struct ids *ids, struct error *err);

/* Both record who did it, and `why`, which may be NULL. */
MUST_CHECK bool client_cancel(const struct caller *caller, const struct ids *ids, const char *why, struct error *err);
MUST_CHECK bool client_review(const struct caller *caller, const struct ids *ids, bool approved, const char *why,
                              struct error *err);
/* For a caller that goes away: cancels the jobs that it created, and no others. `reason` is recorded as it is. */
MUST_CHECK bool client_withdraw(const struct caller *caller, const struct receipt *receipt, const char *reason,
                                struct error *err);
