#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/output/notice.h"
#include "batch/worker/capacity.h"
#include "batch/worker/internal.h"
#include "batch/worker/presence.h"
#include "batch/worker/scheduler.h"
#include "jobs/base/thread.h"

static void say(void *context, const char *line)
{
    (void)context;
    notice("%s", line);
}

static bool open_resources(struct worker *worker, struct error *err)
{
    const struct config *config = worker->config;
    if (worker->wake_fd < 0 || worker->interrupt_fd < 0 || worker->ended_fd < 0)
        return error_errno(err, "cannot start a worker");
    if (!(worker->owner = owner_register(config, store_id(worker->store), (struct progress){.say = say}, err)))
        return false;
    bell_ring(config->home, BELL_WORK); /* so that the others watch this one */
    if (!(worker->bell = bell_listen(config->home, BELL_WORK, err)) ||
        !(worker->pool = pool_new(&worker->owner->context, worker->options.pool, err)))
        return false;
    return worker->options.role != WORKER_SERVES || ((worker->scheduler = scheduler_new(config->home, err)) &&
                                                     (worker->serving_fd = presence_announce(config->home, err)) >= 0);
}

struct worker *worker_new(const struct config *config, struct store *store, const struct worker_options *options,
                          struct error *err)
{
    OWNED(worker) struct worker *worker = xcalloc(1, sizeof(*worker));
    worker->config = config;
    worker->store = store;
    worker->options = *options;
    worker->serving_fd = -1;
    worker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    worker->interrupt_fd = eventfd(0, EFD_CLOEXEC);
    worker->ended_fd = eventfd(0, EFD_CLOEXEC);
    capacity_fill_in(&worker->options);
    return open_resources(worker, err) ? TAKE(worker) : NULL;
}

bool worker_start(struct worker *worker, struct error *err)
{
    worker->joinable = thread_start(&worker->thread, dispatch, worker, err);
    return worker->joinable;
}

void worker_wake(struct worker *worker)
{
    eventfd_write(worker->wake_fd, 1);
}

void worker_ask(struct worker *worker, enum worker_stop stop)
{
    enum worker_stop before = worker->stop;
    while (before < stop && !atomic_compare_exchange_weak(&worker->stop, &before, stop))
        continue;
    if (stop == WORKER_INTERRUPT)
        eventfd_write(worker->interrupt_fd, 1);
    worker_wake(worker);
}

void worker_fail(struct worker *worker, const struct error *err)
{
    if (!atomic_exchange(&worker->failed, true))
        worker->failure = *err;
    worker_ask(worker, WORKER_FINISH);
}

bool worker_lasts(const struct worker *worker)
{
    return worker->options.role == WORKER_SERVES && !worker->options.drain && worker->stop == WORKER_GO_ON;
}

bool worker_survives(struct worker *worker, const struct error *err)
{
    if (worker_lasts(worker)) {
        notice("%s", err->message);
        return true;
    }
    worker_fail(worker, err);
    return false;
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
    struct error unused;
    if (worker->joinable)
        worker_ask(worker, WORKER_INTERRUPT);
    worker_wait(worker, &unused);
    scheduler_free(worker->scheduler);
    pool_cleanup(&worker->pool);
    owner_cleanup(&worker->owner);
    bell_cleanup(&worker->bell);
    fd_cleanup(&worker->serving_fd);
    fd_cleanup(&worker->wake_fd);
    fd_cleanup(&worker->interrupt_fd);
    fd_cleanup(&worker->ended_fd);
    free(worker);
}
