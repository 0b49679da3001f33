/* What the parts of a worker share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "batch/worker/worker.h"
#include "runtimes/owner.h"
#include "store/bell.h"
#include "store/queue.h"

/* One claimed job and the thread that sees it through. */
struct slot {
    struct worker *worker;
    struct claim *claim;
    pthread_t thread;
    int stop_fd;           /* readable once the job is cancelled or interrupted */
    atomic_bool cancelled; /* which of the two */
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
    struct keeper *keeper;     /* for WORKER_KEEPS */
    struct notifier *notifier; /* if config.yaml has on_finish */
    struct bell *bell;
    int wake_fd;
    int interrupt_fd; /* readable from WORKER_INTERRUPT on */
    int ended_fd;
    pthread_t thread;
    bool joinable;

    _Atomic enum worker_stop stop;
    atomic_bool failed;
    struct error failure; /* written by whoever set `failed` */

    /* The dispatcher's own. */
    struct slot *slots;
    int serving_fd;
};

/* dispatch.c: the worker's main thread. */
void *dispatch(void *argument);
/* worker.c: reports a fault of the store. A worker that lasts carries on; any other ends, and this gives false. */
bool worker_survives(struct worker *worker, const struct error *err);

/* slot.c: a slot's thread. */
void *slot_run(void *argument);
/* Repeats a write to the store while it fails for want of room. */
bool slot_insists(struct slot *slot, bool (*write)(struct slot *slot, void *context, struct error *err), void *context);
