/* A slot's events on their way to the store. A burst becomes one transaction, so that it cannot stall the relay. */
#pragma once

#include "batch/worker/internal.h"

struct journal {
    struct slot *slot;
    struct event *events; /* owns their strings */
    size_t count;
    int64_t written_ms; /* steady */
};

/* Where runtimes/ should send events. */
struct event_sink journal_events(struct journal *journal);
/* Writes what waits. After a failure it still waits. */
bool journal_flush(struct journal *journal, struct error *err);
void journal_cleanup(struct journal *journal);
