/* What the parts of a worker share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "batch/worker/worker.h"
#include "runtimes/attempt/attempt.h"
#include "runtimes/sandbox/owner.h"
#include "runtimes/sandbox/profile.h"
#include "store/connection/wakeup.h"
#include "store/queue/queue.h"

struct event_log;

/* One claimed job and the thread that runs it. */
struct slot {
    struct worker *worker;
    struct claim *claim;
    pthread_t thread;
    int stop_fd;           /* readable once the job is cancelled or interrupted */
    atomic_bool cancelled; /* true if it was cancelled, false if the worker was interrupted */
    atomic_bool done;
    struct slot *next;
};

struct worker {
    /* Fixed once the worker has started. */
    const struct config *config;
    struct store *store;
    struct worker_options options;
    struct owner *owner;
    struct pool *pool;
    struct build_cache *builds;
    int64_t kept_id; /* for WORKER_KEEPS */
    struct wakeup *wakeup;
    int wake_fd;
    int interrupt_fd; /* readable from WORKER_INTERRUPT on */
    int ended_fd;
    pthread_t thread;
    bool joinable;

    _Atomic enum worker_stop stop;
    atomic_bool failed;
    struct error failure; /* written by whoever set `failed` */

    /* The kept sandbox. Owned by the running slot. Between steps the dispatcher owns it. */
    struct sandbox *kept;

    /* Only the dispatcher uses these. */
    struct slot *slots;
    int serving_fd;
    struct scheduler *scheduler; /* for WORKER_SERVES */
};

/* dispatch.c: the worker's main thread. */
void *dispatch(void *argument);

/* control.c: makes the worker finish its running jobs and end with this error. */
void worker_fail(struct worker *worker, const struct error *err);
/* After a fault of the store: `work` without --drain prints it and gives true. Any other worker fails. */
bool worker_survives(struct worker *worker, const struct error *err);
/* Whether it is meant to run until it is told to stop, and has not been told. */
bool worker_lasts(const struct worker *worker);

/* slot.c: a slot's thread. */
void *slot_run(void *argument);

/* keeper.c: runs a step in the kept sandbox, which the first step starts. */
void keeper_run_step(struct slot *slot, const struct attempt *attempt, struct outcome *outcome);
/* Ends the worker if the sandbox was closed or has expired. Otherwise says when to ask again, since the epoch. */
MUST_CHECK bool keeper_check(struct worker *worker, int64_t *due_ms, struct error *err);
MUST_CHECK bool keeper_close(struct worker *worker, struct error *err);

/* gather.c: for a CLAIM_GATHER. True if it has moved the job on; else `outcome` says how the job ends. */
bool gather_inputs(struct slot *slot, const struct attempt *attempt, struct event_log *events, struct outcome *outcome);
