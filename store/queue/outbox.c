#include "store/queue/outbox.h"

#include "jobs/base/clock.h"
#include "store/queue/transitions.h"

/* A command that stays broken fails hourly for every job, and gc spares those jobs. */
enum { FAILURES_NOTED_MAX = 10 };

void store_outbox_enable(struct store *store)
{
    store->outbox_enabled = true;
}

static bool next_in_outbox(struct store *store, int64_t *job_id, int64_t *due_ms, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err))
        return false;
    OWNED(cursor) struct cursor row = db_query(store, SQL_outbox_next, NULL, err);
    bool any = cursor_next(&row);
    *job_id = any ? cursor_int(&row, "job_id") : 0;
    *due_ms = any ? cursor_int(&row, "due_ms") : NEVER_MS;
    return !row.failed;
}

bool store_outbox_next_ms(struct store *store, int64_t *due_ms, struct error *err)
{
    int64_t job_id;
    return next_in_outbox(store, &job_id, due_ms, err);
}

bool store_outbox_claim(struct store *store, const char *owner, int64_t *job_id, struct error *err)
{
    int64_t next, due_ms;
    *job_id = 0;
    if (!next_in_outbox(store, &next, &due_ms, err))
        return false;
    if (due_ms > clock_now_ms())
        return true;

    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err) || !next_in_outbox(store, &next, &due_ms, err))
        return false;
    if (due_ms > store->now_ms)
        return true;
    if (!db_run(store, SQL_outbox_claim, ARGS(INT(job_id, next), TEXT(owner, owner)), err) || !txn_commit(&txn, err))
        return false;
    *job_id = next;
    return true;
}

bool store_outbox_done(struct store *store, int64_t job_id, struct error *err)
{
    return db_write(store, SQL_outbox_done, ARGS(INT(job_id, job_id)), err);
}

bool store_outbox_failed(struct store *store, int64_t job_id, const char *why, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids failures = {0};
    if (!txn_write(store, &txn, err) ||
        !db_ids(store, SQL_outbox_failed, ARGS(INT(job_id, job_id), INT(now_ms, store->now_ms)), &failures, err))
        return false;
    txn_ring(store, BELL_WORK);
    bool noted = failures.count && failures.items[0] <= FAILURES_NOTED_MAX;
    return (!noted || job_note(store, job_id, 0, "on_finish_failed", why, err)) && txn_commit(&txn, err);
}
