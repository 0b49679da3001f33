#include "batch/client/lookout.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/worker/recovery.h"
#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "store/connection/bell.h"
#include "store/queue/watch.h"

/* A process may die between its commit and its ring, and a worker's death rings nothing. */
#define CHECK_EVERY_MS SECOND_MS
#define AFTER_FAILURE_MS (15 * SECOND_MS)

struct lookout {
    const struct config *config;
    struct store *store;
    bool recovers;
    struct bell *bell;
    int stop_fd;
    pthread_t thread;
    bool joinable;

    pthread_mutex_t lock; /* guards the list, and each alarm's `id` and `status` */
    struct alarm *alarms;
};

static void list_awaited(struct lookout *lookout, enum status status, struct ids *out)
{
    LOCKED(&lookout->lock);
    for (const struct alarm *alarm = lookout->alarms; alarm; alarm = alarm->next)
        if (alarm->status == status)
            ids_add(out, alarm->id);
}

/* Says whether anybody waits for a job that had this status. */
static bool wake_changed(struct lookout *lookout, enum status status)
{
    OWNED(ids) struct ids awaited = {0}, changed = {0};
    struct error unused;
    list_awaited(lookout, status, &awaited);
    if (!awaited.count)
        return false;
    /* After a failure all are woken, to meet it themselves. */
    struct ids *woken =
        store_jobs_without_status(lookout->store, &awaited, status, &changed, &unused) ? &changed : &awaited;
    ids_sort(woken);
    LOCKED(&lookout->lock);
    for (const struct alarm *alarm = lookout->alarms; alarm; alarm = alarm->next)
        if (alarm->status == status && ids_contain(woken, alarm->id))
            eventfd_write(alarm->fd, 1);
    return true;
}

static void *look_out(void *argument)
{
    struct lookout *lookout = argument;
    struct pollfd watched[] = {{bell_fd(lookout->bell), POLLIN, 0}, {lookout->stop_fd, POLLIN, 0}};
    for (int64_t recover_at_ms = 0; !watched[1].revents; poll(watched, COUNT_OF(watched), CHECK_EVERY_MS)) {
        bell_clear(lookout->bell);
        wake_changed(lookout, STATUS_HELD);
        bool awaited = wake_changed(lookout, STATUS_RUNNING), others;
        awaited |= wake_changed(lookout, STATUS_QUEUED);
        if (!lookout->recovers || !awaited || clock_steady_ms() < recover_at_ms)
            continue;
        struct error unused; /* the next worker reports it */
        bool recovered = recover(lookout->config, lookout->store, NULL, &others, &unused);
        recover_at_ms = clock_steady_ms() + (recovered ? CHECK_EVERY_MS : AFTER_FAILURE_MS);
    }
    return NULL;
}

struct lookout *lookout_start(const struct config *config, struct store *store, bool recovers, struct error *err)
{
    OWNED(lookout) struct lookout *lookout = xcalloc(1, sizeof(*lookout));
    *lookout = (struct lookout){config, store, recovers, .stop_fd = eventfd(0, EFD_CLOEXEC),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    lookout->joinable = (lookout->stop_fd >= 0 || error_errno(err, "cannot watch for results")) &&
                        (lookout->bell = bell_listen(config->home, BELL_RESULT, err)) &&
                        thread_start(&lookout->thread, look_out, lookout, err);
    return lookout->joinable ? TAKE(lookout) : NULL;
}

void lookout_free(struct lookout *lookout)
{
    if (lookout->joinable) {
        eventfd_write(lookout->stop_fd, 1);
        pthread_join(lookout->thread, NULL);
    }
    bell_cleanup(&lookout->bell);
    fd_cleanup(&lookout->stop_fd);
    free(lookout);
}

bool alarm_set(struct alarm *alarm, struct lookout *lookout, int64_t id, enum status status, struct error *err)
{
    LOCKED(&lookout->lock);
    if (!alarm->lookout) {
        if ((alarm->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
            return error_errno(err, "cannot wait for a job");
        alarm->lookout = lookout;
        alarm->next = lookout->alarms;
        lookout->alarms = alarm;
    }
    alarm->id = id;
    alarm->status = status;
    return true;
}

void alarm_clear(struct alarm *alarm)
{
    eventfd_read(alarm->fd, &(eventfd_t){0});
}

void alarm_cleanup(struct alarm *alarm)
{
    if (!alarm->lookout)
        return;
    LOCKED(&alarm->lookout->lock);
    struct alarm **link = &alarm->lookout->alarms;
    while (*link != alarm)
        link = &(*link)->next;
    *link = alarm->next;
    fd_cleanup(&alarm->fd);
}
