#include "batch/worker/journal.h"

#include <stdlib.h>

#include "jobs/base/clock.h"

void journal_cleanup(struct journal *journal)
{
    for (size_t i = 0; i < journal->count; i++) {
        free((char *)journal->events[i].kind);
        free((char *)journal->events[i].detail);
    }
    free(TAKE(journal->events));
    journal->count = 0;
}

bool journal_flush(struct journal *journal, struct error *err)
{
    const struct claim *claim = journal->slot->claim;
    journal->written_ms = clock_steady_ms();
    if (journal->count && !store_add_events(journal->slot->worker->store, claim->job_id, claim->attempt,
                                            journal->events, journal->count, err))
        return false;
    journal_cleanup(journal);
    return true;
}

static void flush(void *context)
{
    struct error unused; /* the last flush reports it */
    journal_flush(context, &unused);
}

static void record(void *context, const char *kind, const char *detail)
{
    struct journal *journal = context;
    *APPEND(journal->events, journal->count) = (struct event){xstrdup(kind), xstrdup(detail), clock_now_ms()};
    if (clock_steady_ms() - journal->written_ms > GATEWAY_BURST_MS)
        flush(journal);
}

struct event_sink journal_events(struct journal *journal)
{
    return (struct event_sink){.record = record, .flush = flush, .context = journal};
}
