/* How any thread wakes a worker, asks it to stop, or reports a failure to it. */

#include <sys/eventfd.h>

#include "batch/output/notice.h"
#include "batch/worker/internal.h"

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
