/* The layer behind every front door. A command, an MCP server and an HTTP route parse their input, call this layer,
 * and print. They differ only in their `struct caller`, and none of them touches the store.
 *
 * What a remote server can do as well (remote.h) is in tables of operations: the queue's here, and those in results.h,
 * runs.h, states.h and schedules.h. client_open chooses the tables, and a macro such as client_submit calls through
 * one. An operation takes and gives only plain data. Every other function of this layer needs a local store, unless it
 * says otherwise. All are safe from several threads, except client_stop and client_cleanup. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "batch/client/remote_connection.h"
#include "batch/worker/worker.h"
#include "store/queue/watch.h"
#include "store/results/results.h"
#include "store/tokens/tokens.h"

/* The threads that are in client_wait: see waiters.h. */
struct waiters {
    pthread_mutex_t lock;
    struct wakeup *fifo;
    struct waiter *first;
    struct waiter *listener;
    _Atomic int64_t recover_at_ms; /* when to look for dead workers next */
};

/* A connection to the store, and a worker for the jobs that this process runs itself. Starts with only `config` and,
 * if the defaults will not do, `options` set. With `server` set, it is a connection to that server instead. */
struct client {
    const struct config *config;
    struct worker_options options;
    struct remote_settings server;
    /* These are set by client_open. */
    const struct queue_operations *queue;
    const struct result_operations *results;
    const struct run_operations *runs;
    const struct state_operations *states;
    const struct schedule_operations *schedules;
    struct store *store; /* only for this layer and those below it */
    struct remote_connection *remote;
    json_t *last_ended; /* the state of the job that a remote wait saw end last */
    pthread_mutex_t lock;
    struct worker *worker;
    struct waiters waiters;
};

#define CLIENT_CALL(operation, caller, ...) ((caller)->client->operation(caller, __VA_ARGS__))

/* Whether a worker has stopped by itself. */
bool worker_has_ended(const struct worker *worker);

/* Does nothing if it is open. */
MUST_CHECK bool client_open(struct client *client, struct error *err);
/* A worker on the client's store that the caller starts and owns, as `work` and `serve` do. */
struct worker *client_new_worker(struct client *client, const struct worker_options *options, struct error *err);
/* Has the client's own worker run these jobs and all that they need. */
MUST_CHECK bool client_work(struct client *client, const struct ids *ids, struct error *err);
/* Sets *working to whether the client's own worker is running. If that worker has failed, as on a full disk, the first
 * call afterwards fails with its error. */
MUST_CHECK bool client_check_worker(struct client *client, bool *working, struct error *err);
/* Ends the worker, if there is one, and waits until its sandboxes are gone. */
MUST_CHECK bool client_stop(struct client *client, enum worker_stop stop, struct error *err);
/* Releases what dead workers held. With `remove_fifos`, also removes the FIFOs of dead processes. */
MUST_CHECK bool client_recover(struct client *client, bool remove_fifos, struct error *err);
/* Interrupts the worker, and closes the store. */
void client_cleanup(struct client *client);

/* Who acts, and within which bounds. Borrowed throughout. */
struct caller {
    struct client *client;           /* open */
    const struct envelope *envelope; /* its scope, what is pinned, and the paths that it may read */
    const char *who;                 /* for the record; NULL for this process's user */
    const char *deliver;       /* the folder that its jobs' artifacts go to, from client_prepare_delivery; or NULL */
    const char *on_finish;     /* a shell command that hears of each of its jobs, or NULL */
    bool pins_state;           /* its retries start from the state that the original saw, and keep nothing */
    bool is_command_line;      /* a remote one, which like a local one may run a scheduled manifest once */
    bool confined;             /* to it, nothing exists outside its scope */
    const struct token *token; /* its role, its quotas and the name on its jobs; NULL for the operator */
};

enum right {
    RIGHT_RUN,     /* to submit, retry and cancel */
    RIGHT_SEE_ALL, /* to read across scopes, as metrics do */
    RIGHT_REVIEW,  /* to approve and reject */
};

/* Fails with CODE_NOT_PERMITTED if the caller's role lacks the right. The operations below make this check
 * themselves. */
MUST_CHECK bool caller_check_right(const struct caller *caller, enum right right, struct error *err);

/* The scope that the caller is confined to ("" for jobs that have none), or else `wanted`. */
const char *caller_scope(const struct caller *caller, const char *wanted);

/* Refuses a scope that the caller has named and cannot see. NULL and "" name none. */
MUST_CHECK bool caller_check_scope(const struct caller *caller, const char *scope, struct error *err);

/* A job that a command or a tool made up. `request` may leave `manifest` NULL: it is taken from the JSON. */
struct submission *request_prepare(const struct envelope *envelope, const json_t *manifest, struct request request,
                                   struct error *err);

/* What a submission gave. Starts as {0}. */
struct receipt {
    struct ids ids;           /* one for each job, in order */
    struct ids created;       /* without those that a `key` stood for already */
    struct findings findings; /* what reading the manifests and packing their files changed or noticed */
    struct strings advice;    /* what whoever retries should know */
};

void receipt_cleanup(struct receipt *receipt);

/* For a job_filter. */
#define UNFINISHED_STATUSES (1U << STATUS_QUEUED | 1U << STATUS_HELD | 1U << STATUS_RUNNING)

struct waiting;

/* `why` is for the record, and may be NULL. */
struct queue_operations {
    /* These two queue all the jobs or none, and append to the receipt. `sandbox` is a kept sandbox's id, or 0. */
    MUST_CHECK bool (*submit)(const struct caller *, const struct submission *, int64_t sandbox, struct receipt *out,
                              struct error *);
    MUST_CHECK bool (*retry)(const struct caller *, const struct ids *, bool replay, struct receipt *out,
                             struct error *);
    /* As store_find_jobs, among the jobs that the caller may see. */
    MUST_CHECK bool (*find)(const struct caller *, struct job_filter, int64_t limit, struct ids *out, struct error *);
    /* What `retry --failed` takes. `left_out` gets a line for each job that matches but cannot be retried. */
    MUST_CHECK bool (*find_failed)(const struct caller *, struct job_filter, struct ids *out, struct strings *left_out,
                                   struct error *);
    /* Fails unless each job exists and the caller may see it. A job in another scope gives the same error as a missing
     * one. */
    MUST_CHECK bool (*check_ids)(const struct caller *, const struct ids *, struct error *);
    MUST_CHECK bool (*cancel)(const struct caller *, const struct ids *, const char *why, struct error *);
    MUST_CHECK bool (*review)(const struct caller *, const struct ids *, bool approved, const char *why,
                              struct error *);
    /* For a caller that goes away: cancels the jobs that it created, and no others. `reason` is recorded as it is. */
    MUST_CHECK bool (*withdraw)(const struct caller *, const struct receipt *, const char *reason, struct error *);
    /* See wait.h. */
    MUST_CHECK bool (*wait)(const struct caller *, struct waiting *, struct error *);
    /* Makes the deliveries of ended jobs that no worker has made: to the caller's `deliver`, or all if it has none. */
    MUST_CHECK bool (*deliver)(const struct caller *, const struct ids *, struct error *);
    /* Whether a worker that takes any job is running. */
    bool (*has_worker)(const struct caller *);
};

#define client_submit(...) CLIENT_CALL(queue->submit, __VA_ARGS__)
#define client_retry(...) CLIENT_CALL(queue->retry, __VA_ARGS__)
#define client_find(...) CLIENT_CALL(queue->find, __VA_ARGS__)
#define client_find_failed(...) CLIENT_CALL(queue->find_failed, __VA_ARGS__)
#define client_check_ids(...) CLIENT_CALL(queue->check_ids, __VA_ARGS__)
#define client_cancel(...) CLIENT_CALL(queue->cancel, __VA_ARGS__)
#define client_review(...) CLIENT_CALL(queue->review, __VA_ARGS__)
#define client_withdraw(...) CLIENT_CALL(queue->withdraw, __VA_ARGS__)
#define client_wait(...) CLIENT_CALL(queue->wait, __VA_ARGS__)
#define client_deliver(...) CLIENT_CALL(queue->deliver, __VA_ARGS__)
#define client_has_worker(caller) ((caller)->client->queue->has_worker(caller))
