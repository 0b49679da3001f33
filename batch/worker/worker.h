/* Takes jobs from the store and runs them, on threads of its own. */
#pragma once

#include "jobs/manifest/submission.h"
#include "runtimes/sandbox/pool.h"
#include "store/connection/store.h"

enum worker_role {
    WORKER_SERVES,  /* `work`: any job, and schedules. While it lasts, `run` and `exec` hand their jobs over. */
    WORKER_FOCUSED, /* only the jobs given to store_focus */
    WORKER_KEEPS,   /* only the steps of one kept sandbox */
};

/* Zero means the default, here and in `pool`. */
struct worker_options {
    enum worker_role role;
    bool drain;           /* end when nothing more can run */
    int64_t slots;        /* default: the number of CPUs */
    int64_t memory_bytes; /* default: most of what the machine, or this process's cgroup, has */
    int64_t cpu_millis;   /* default: the machine's CPUs, or one a slot if that is more */
    struct pool_settings pool;
    struct terminal *terminal; /* for WORKER_KEEPS */
};

enum worker_stop {
    WORKER_GO_ON,
    WORKER_FINISH,    /* start no more, and end when the running jobs have */
    WORKER_INTERRUPT, /* and stop those, to be run again */
};

struct worker;

/* It claims nothing until worker_start. `config` and `store` must outlive it. */
struct worker *worker_new(const struct config *config, struct store *store, const struct worker_options *options,
                          struct error *err);
MUST_CHECK bool worker_start(struct worker *worker, struct error *err);
/* Records a kept sandbox, sets *id, and starts a worker for its steps. `first` is to be submitted as its first step,
 * and fixes its limits. The worker ends when the sandbox is closed, expires or is lost. With a `terminal`, its steps
 * run on that. */
struct worker *worker_keep(const struct config *config, struct store *store, const struct job *first, const char *scope,
                           int64_t idle_ms, struct terminal *terminal, int64_t *id, struct error *err);
/* Makes it look at the queue again, as after store_focus. */
void worker_wake(struct worker *worker);
void worker_ask(struct worker *worker, enum worker_stop stop);
/* Readable once it has ended, and all its sandboxes are gone. */
int worker_ended_fd(const struct worker *worker);
/* Waits for that. False if it ended because it could not go on. */
bool worker_wait(struct worker *worker, struct error *err);
/* Interrupts it if need be, and waits. */
void worker_free(struct worker *worker);
DEFINE_OWNED(worker, struct worker, worker_free)
