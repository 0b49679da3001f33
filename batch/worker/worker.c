/* Makes, starts and frees a worker. dispatch.c is its main thread. */

#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/output/notice.h"
#include "batch/worker/build_cache.h"
#include "batch/worker/capacity.h"
#include "batch/worker/internal.h"
#include "batch/worker/presence.h"
#include "batch/worker/scheduler.h"
#include "jobs/base/thread.h"
#include "store/queue/sandboxes.h"

static bool open_resources(struct worker *worker, struct error *err)
{
    const struct config *config = worker->config;
    if (worker->wake_fd < 0 || worker->interrupt_fd < 0 || worker->ended_fd < 0)
        return error_errno(err, "cannot start a worker");
    worker->owner = owner_register(config, store_id(worker->store), (struct progress){.say = notice_progress}, err);
    if (!worker->owner)
        return false;
    wakeup_send(config->home, WAKE_WORK); /* so that the others watch this one */
    worker->wakeup = wakeup_listen(config->home, WAKE_WORK, err);
    if (!worker->wakeup)
        return false;
    worker->pool = pool_new(&worker->owner->context, worker->options.pool, err);
    if (!worker->pool)
        return false;
    if (worker->options.role != WORKER_SERVES)
        return true;
    worker->scheduler = scheduler_new(config->home, err);
    if (!worker->scheduler)
        return false;
    worker->serving_fd = presence_announce(config->home, err);
    return worker->serving_fd >= 0;
}

struct worker *worker_new(const struct config *config, struct store *store, const struct worker_options *options,
                          struct error *err)
{
    OWNED(worker) struct worker *worker = xcalloc(1, sizeof(*worker));
    worker->config = config;
    worker->store = store;
    worker->options = *options;
    worker->serving_fd = -1;
    worker->builds = build_cache_new();
    worker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    worker->interrupt_fd = eventfd(0, EFD_CLOEXEC);
    worker->ended_fd = eventfd(0, EFD_CLOEXEC);
    capacity_fill_in(&worker->options);
    if (!open_resources(worker, err))
        return NULL;
    return TAKE(worker);
}

bool worker_start(struct worker *worker, struct error *err)
{
    worker->joinable = thread_start(&worker->thread, dispatch, worker, err);
    return worker->joinable;
}

struct worker *worker_keep(const struct config *config, struct store *store, const struct job *first, const char *scope,
                           int64_t idle_ms, struct terminal *terminal, int64_t *id, struct error *err)
{
    OWNED(worker)
    struct worker *worker = worker_new(
        config, store, &(struct worker_options){.role = WORKER_KEEPS, .slots = 1, .terminal = terminal}, err);
    if (!worker)
        return NULL;
    struct kept_request request = {worker->owner->name, scope, first->spec, first->policy, idle_ms};
    if (!store_sandbox_open(store, &request, &worker->kept_id, err) || !worker_start(worker, err))
        return NULL;
    *id = worker->kept_id;
    return TAKE(worker);
}

int worker_ended_fd(const struct worker *worker)
{
    return worker->ended_fd;
}

bool worker_wait(struct worker *worker, struct error *err)
{
    if (worker->joinable)
        pthread_join(worker->thread, NULL);
    worker->joinable = false;
    if (worker->failed)
        *err = worker->failure;
    return !worker->failed;
}

void worker_free(struct worker *worker)
{
    if (worker->joinable)
        worker_ask(worker, WORKER_INTERRUPT);
    worker_wait(worker, IGNORED_ERROR);
    scheduler_free(worker->scheduler);
    pool_cleanup(&worker->pool);
    build_cache_free(worker->builds);
    owner_cleanup(&worker->owner);
    wakeup_cleanup(&worker->wakeup);
    fd_cleanup(&worker->serving_fd);
    fd_cleanup(&worker->wake_fd);
    fd_cleanup(&worker->interrupt_fd);
    fd_cleanup(&worker->ended_fd);
    free(worker);
}
