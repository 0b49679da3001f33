#include "batch/client/waiters.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "store/connection/wakeup.h"

bool waiter_watch(struct waiter *waiter, struct client *client, int64_t id, enum status status, struct error *err)
{
    struct waiters *all = &client->waiters;
    LOCKED(&all->lock);
    if (!all->fifo)
        all->fifo = wakeup_listen(client->config->home, WAKE_RESULT, err);
    if (!all->fifo)
        return false;
    if (!waiter->client) {
        *waiter = (struct waiter){client, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .next = all->first};
        if (waiter->fd < 0)
            return error_errno(err, "cannot wait for a job");
        all->first = waiter;
    }
    waiter->id = id;
    waiter->status = status;
    return true;
}

/* Wakes the threads whose job had this status and now has another. */
static void wake_changed(struct client *client, enum status status)
{
    struct waiters *all = &client->waiters;
    OWNED(ids) struct ids awaited = {0}, changed = {0};
    pthread_mutex_lock(&all->lock);
    for (const struct waiter *each = all->first; each; each = each->next)
        if (each != all->listener && each->id && each->status == status)
            ids_add(&awaited, each->id);
    pthread_mutex_unlock(&all->lock);

    struct error unused; /* after a failure all are woken, and meet it themselves */
    const bool failed = awaited.count && !store_jobs_without_status(client->store, &awaited, status, &changed, &unused);
    ids_sort(&changed);
    LOCKED(&all->lock);
    for (struct waiter *each = all->first; each; each = each->next) {
        if (each->status == status && !each->changed && (failed || !each->id || ids_contain(&changed, each->id))) {
            each->changed = true;
            eventfd_write(each->fd, 1);
        }
    }
}

/* Says whether this thread is the listener. */
static bool begin_sleep(struct waiters *all, struct waiter *waiter)
{
    LOCKED(&all->lock);
    waiter->asleep = true;
    if (!all->listener)
        all->listener = waiter;
    return all->listener == waiter;
}

/* False if the thread was woken only to become the listener, and is to sleep on. */
static bool end_sleep(struct waiters *all, struct waiter *waiter, bool must_end)
{
    LOCKED(&all->lock);
    eventfd_read(waiter->fd, &(eventfd_t){0});
    if (!must_end && !waiter->changed)
        return false;
    waiter->asleep = waiter->changed = false;
    if (all->listener != waiter)
        return true;
    for (all->listener = all->first; all->listener && !all->listener->asleep;)
        all->listener = all->listener->next;
    if (all->listener)
        eventfd_write(all->listener->fd, 1);
    return true;
}

bool waiter_sleep(struct waiter *waiter, int stop_fd, int64_t until_ms)
{
    struct waiters *all = &waiter->client->waiters;
    for (;;) {
        const bool listens = begin_sleep(all, waiter);
        if (listens)
            until_ms = min64(until_ms, clock_steady_ms() + CHECK_EVERY_MS);
        struct pollfd watched[] = {
            {stop_fd, POLLIN, 0}, {waiter->fd, POLLIN, 0}, {listens ? wakeup_fd(all->fifo) : -1, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), clock_poll_timeout(until_ms));
        if (listens) {
            wakeup_clear(all->fifo);
            wake_changed(waiter->client, STATUS_RUNNING);
            wake_changed(waiter->client, STATUS_QUEUED);
            wake_changed(waiter->client, STATUS_HELD);
        }
        const bool stopped = watched[0].revents != 0;
        if (end_sleep(all, waiter, listens || stopped || clock_steady_ms() >= until_ms))
            return stopped;
    }
}

void waiter_cleanup(struct waiter *waiter)
{
    if (!waiter->client || waiter->fd < 0)
        return;
    LOCKED(&waiter->client->waiters.lock);
    struct waiter **link = &waiter->client->waiters.first;
    while (*link != waiter)
        link = &(*link)->next;
    *link = waiter->next;
    fd_cleanup(&waiter->fd);
}
