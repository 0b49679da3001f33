#include "store/queue/workers.h"

#include "store/connection/db.h"

bool store_worker_seen(struct store *store, const char *name, int64_t slots, bool drain, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err))
        return false;
    return db_run(store, SQL_worker_hastens_outbox, ARGS(TEXT(owner, name), INT(now_ms, store->now_ms)), err) &&
           db_run(store, SQL_worker_seen,
                  ARGS(TEXT(owner, name), INT(slots, slots), INT(drain, drain), INT(now_ms, store->now_ms)), err) &&
           txn_commit(&txn, err);
}

bool store_worker_ended(struct store *store, const char *name, struct error *err)
{
    return db_write(store, SQL_worker_forget, ARGS(TEXT(owner, name)), err);
}
