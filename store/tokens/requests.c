#include "store/tokens/requests.h"

#include "jobs/base/clock.h"
#include "store/connection/db.h"

static bool find_answer(struct store *store, int64_t token_id, const char *key, struct buffer *answer,
                        struct error *err)
{
    OWNED(cursor)
    struct cursor row = db_query(store, SQL_request_find, ARGS(INT(token_id, token_id), TEXT(key, key)), err);
    if (cursor_next(&row))
        cursor_append(&row, "answer", answer);
    return !row.failed;
}

bool store_once(struct store *store, int64_t token_id, const char *key, request_fn *act, void *context,
                struct buffer *answer, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err) || !find_answer(store, token_id, key, answer, err))
        return false;
    if (answer->size)
        return true;
    if (!act(context, answer, err) ||
        !db_run(store, SQL_requests_forget, ARGS(INT(before_ms, store->now_ms - HOUR_MS)), err))
        return false;
    return db_run(store, SQL_request_insert,
                  ARGS(INT(token_id, token_id), TEXT(key, key), BYTES(answer, answer->data, answer->size),
                       INT(now_ms, store->now_ms)),
                  err) &&
           txn_commit(&txn, err);
}
