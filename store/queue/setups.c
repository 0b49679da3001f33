#include "store/queue/setups.h"

#include <inttypes.h>

#include "store/connection/row_list.h"

bool store_setups(struct store *store, const char *scope, row_fn *take, void *context, struct error *err)
{
    return db_read_rows(store, SQL_setup_list, ARGS(TEXT(scope, scope)), take, context, err);
}

bool store_check_setups(struct store *store, const struct ids *ids, struct error *err)
{
    for (size_t i = 0; i < ids->count; i++) {
        int64_t found = 0;
        if (!db_read_integer(store, SQL_setup_exists, ARGS(INT(id, ids->items[i])), &found, err))
            return false;
        if (!found)
            return error_as(err, CODE_NOT_FOUND, "job %" PRId64 " is not a set-up; `sandbatch setup ls` lists them",
                            ids->items[i]);
    }
    return true;
}

bool store_drop_replaced_setups(struct store *store, struct ids *ids, struct error *err)
{
    OWNED_MEMORY char *list = ids_json(ids->items, ids->count);
    ids->count = 0;
    return db_read_ids(store, SQL_setups_not_replaced, ARGS(TEXT(ids, list)), ids, err);
}

bool store_setup_of(struct store *store, int64_t job_id, int64_t *id, struct error *err)
{
    return db_read_integer(store, SQL_setup_of_job, ARGS(INT(id, job_id)), id, err);
}

bool store_setup_chain(struct store *store, int64_t job_id, json_t *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_setup_chain, ARGS(INT(id, job_id)), err);
    while (cursor_next(&row))
        json_array_append_new(out, json_pack("{sI ss? ss?}", "id", (json_int_t)cursor_int(&row, "id"), "action",
                                             cursor_text(&row, "action"), "image_digest",
                                             cursor_text(&row, "image_digest")));
    return !row.failed;
}

bool store_setup_tar(struct store *store, int64_t id, struct stored_artifact *tar, struct digest *sha256,
                     struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_setup_tar, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed && error_invalid(err, "none of its files are stored");
    *tar = (struct stored_artifact){.size_bytes = cursor_int(&row, "size"), .blob_id = cursor_int(&row, "blob_id")};
    *sha256 = cursor_digest(&row, "sha256");
    return true;
}

bool store_setup_digests(struct store *store, struct strings *out, struct error *err)
{
    return db_read_strings(store, SQL_setup_digests, NULL, out, err);
}

bool store_setups_remove(struct store *store, const struct ids *ids, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err) || !store_check_setups(store, ids, err))
        return false;
    for (size_t i = 0; i < ids->count; i++) {
        const struct arg *args = ARGS(INT(id, ids->items[i]));
        int64_t busy = 0;
        if (!db_integer(store, SQL_setup_busy, args, &busy, err))
            return false;
        if (busy)
            return error_invalid(
                err, "set-up %" PRId64 " is in use until job %" PRId64 " has ended; wait for that, or cancel it",
                ids->items[i], busy);
        if (!db_run(store, SQL_setup_mark_removed, args, err) || !db_run(store, SQL_setup_drop_tar, args, err))
            return false;
    }
    return txn_commit(&txn, err);
}
