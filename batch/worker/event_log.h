/* An attempt's events on their way to the store. Another thread writes them, because the one that records them holds
 * the job's time limit and must not wait for the database. */
#pragma once

#include "batch/worker/background.h"
#include "batch/worker/internal.h"

/* Starts with only `slot` set. */
struct event_log {
    struct slot *slot;
    struct background *writer;
    pthread_mutex_t lock; /* for the rest */
    bool writing;
    struct event *events; /* owns their strings */
    size_t count;
    size_t stored_count;
};

/* The `record` of an event_sink, whose context is the log. */
void event_log_record(void *context, const char *kind, const char *detail);
/* Waits until every event is stored. It may be called again after a failure. */
MUST_CHECK bool event_log_flush(struct event_log *log, struct error *err);
void event_log_cleanup(struct event_log *log);
