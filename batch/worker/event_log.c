#include "batch/worker/event_log.h"

#include <stdlib.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"

/* What arrives during one transaction makes up the next. A failure leaves the events for the next call. */
static bool store_waiting(void *context, struct error *err)
{
    struct event_log *log = context;
    const struct claim *claim = log->slot->claim;
    bool stored = true;
    LOCKED(&log->lock);
    while (stored && log->stored_count < log->count) {
        OWNED(buffer) struct buffer batch = {0};
        size_t count = log->count - log->stored_count;
        buffer_append(&batch, log->events + log->stored_count, count * sizeof(*log->events));
        pthread_mutex_unlock(&log->lock);
        stored =
            store_add_events(log->slot->worker->store, claim->job_id, claim->attempt, (void *)batch.data, count, err);
        pthread_mutex_lock(&log->lock);
        log->stored_count += stored ? count : 0;
    }
    log->writing = false;
    return stored;
}

void event_log_record(void *context, const char *kind, const char *detail)
{
    struct event_log *log = context;
    LOCKED(&log->lock);
    *APPEND(log->events, log->count) = (struct event){xstrdup(kind), xstrdup(detail), clock_now_ms()};
    if (log->writing)
        return;
    background_wait(log->writer); /* it has nothing left to do */
    struct error unused;          /* event_log_flush tries again, and reports it */
    log->writing = (log->writer = background_start(store_waiting, log, -1, &unused));
}

bool event_log_flush(struct event_log *log, struct error *err)
{
    background_wait(TAKE(log->writer));
    return store_waiting(log, err);
}

void event_log_cleanup(struct event_log *log)
{
    for (size_t i = 0; i < log->count; i++) {
        free((char *)log->events[i].kind);
        free((char *)log->events[i].detail);
    }
    free(TAKE(log->events));
    log->count = log->stored_count = 0;
}
