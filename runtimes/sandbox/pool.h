/* Where a worker's sandboxes come from and go to. It keeps some started ahead of their jobs, and destroys used ones
 * in the background. Safe from several threads. */
#pragma once

#include "jobs/result/events.h"
#include "runtimes/sandbox/sandbox.h"

struct pool_settings {
    int64_t warm;         /* sandboxes to keep ready for each profile in recent use; 0 for none */
    int64_t budget_bytes; /* the most memory that waiting sandboxes may use */
    int64_t idle_ms;      /* a profile that no job has used for so long is retired */
};

struct pool;

/* `worker` must outlive the pool. */
struct pool *pool_new(const struct worker_context *worker, struct pool_settings settings, struct error *err);
/* Destroys every sandbox that it holds, and waits until they are gone. */
void pool_free(struct pool *pool);
DEFINE_OWNED(pool, struct pool, pool_free)

/* The best sandbox to be had for a job's own profile: a reused, warm, restored or new one. Otherwise NULL, and
 * `failure` has the verdict. With `cold_only` it starts a new one. A snapshot that was not used is an event. */
struct sandbox *pool_take(struct pool *pool, const struct profile *profile, bool cold_only, int stop_fd,
                          struct event_sink events, struct outcome *failure);
/* Destroys an idle sandbox in the background. */
void pool_discard(struct pool *pool, struct sandbox *box);
/* Takes back an idle sandbox whose job has ended. Only one with a group is ever used again. */
void pool_return(struct pool *pool, struct sandbox *box);
