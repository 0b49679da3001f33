#include "store/queue/state.h"

#include <inttypes.h>

#include "store/blobs/blobs.h"
#include "store/connection/row_list.h"

#define NAMED(state) TEXT(scope, (state).scope), TEXT(name, (state).name)

struct latest {
    int64_t id;
    int64_t version;
    int64_t original; /* the version that it is a copy of, or its own */
};

static bool no_such_state(struct state_name state, struct error *err)
{
    return error_as(err, CODE_NOT_FOUND,
                    "there is no state \"%s\"%s%s; `sandbatch state ls` lists them, with their scopes", state.name,
                    state.scope && *state.scope ? " in the scope " : "", state.scope ? state.scope : "");
}

static bool find_latest(struct store *store, struct state_name state, struct latest *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_state_latest, ARGS(NAMED(state)), err);
    if (!cursor_next(&row))
        return !row.failed && no_such_state(state, err);
    *out = (struct latest){cursor_int(&row, "id"), cursor_int(&row, "version"), cursor_int(&row, "original")};
    return true;
}

static bool find_version(struct store *store, struct state_name state, int64_t version, int64_t *id, struct error *err)
{
    *id = 0;
    return db_integer(store, SQL_state_find, ARGS(NAMED(state), INT(version, version)), id, err) &&
           (*id || error_as(err, CODE_NOT_FOUND,
                            "the state \"%s\" has no version %" PRId64
                            "; `sandbatch state ls NAME` lists those that gc has left",
                            state.name, version));
}

static bool describe_version(struct store *store, int64_t id, int64_t *blob_id, struct state_content *out,
                             struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_state_content, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed &&
               error_as(
                   err, CODE_NOT_FOUND,
                   "the version of its state that it saw has been removed; a plain `retry` starts from the latest");
    *blob_id = cursor_int(&row, "blob_id");
    out->size_bytes = cursor_int(&row, "size");
    out->footprint_bytes = cursor_int(&row, "footprint");
    out->file_count = cursor_int(&row, "files");
    return true;
}

static bool open_version(struct store *store, int64_t id, struct stash *stash, struct state_content *out,
                         struct error *err)
{
    int64_t blob_id;
    if (!describe_version(store, id, &blob_id, out, err))
        return false;
    if (store_open_blob(store, blob_id, stash, &out->tar, err))
        return true;
    return error_wrap(err, "reading the state%s",
                      err->code == CODE_DAMAGED ? " (`sandbatch state rollback` goes back to an earlier version)" : "");
}

bool store_state_list(struct store *store, struct state_name state, row_fn *take, void *context, struct error *err)
{
    OWNED(row_list) struct row_list rows = {.folder = store->tmp_folder};
    return row_list_read(&rows, store, SQL_state_list, ARGS(NAMED(state)), err) &&
           (rows.count || !state.name || no_such_state(state, err)) && row_list_replay(&rows, take, context, err);
}

bool store_state_open(struct store *store, struct state_name state, int64_t version, struct stash *stash,
                      struct state_content *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    struct latest latest;
    if (!txn_read(store, &txn, err) || !find_latest(store, state, &latest, err) ||
        (version && !find_version(store, state, version, &latest.id, err)))
        return false;
    txn_cleanup(&txn);
    return open_version(store, latest.id, stash, out, err);
}

static bool begin_change(struct store *store, struct txn *txn, struct state_name state, struct error *err)
{
    int64_t holder = 0;
    return txn_write(store, txn, err) && db_integer(store, SQL_state_holder, ARGS(NAMED(state)), &holder, err) &&
           (!holder || error_invalid(err, "job %" PRId64 " is running with the state \"%s\"; wait for it, or cancel it",
                                     holder, state.name));
}

static bool add_version(struct store *store, struct state_name state, int64_t job_id,
                        const struct state_content *content, int64_t *version, struct error *err)
{
    int64_t blob_id;
    return blob_put(store, &content->tar, &blob_id, err) &&
           db_integer(store, SQL_state_insert,
                      ARGS(NAMED(state), INT_IF(job_id, job_id, job_id), INT(now_ms, store->now_ms),
                           INT(blob_id, blob_id), INT(size, content->size_bytes),
                           INT(footprint, content->footprint_bytes), INT(files, content->file_count)),
                      version, err);
}

bool store_state_put(struct store *store, struct state_name state, const struct state_content *content,
                     int64_t *version, struct error *err)
{
    OWNED(staging) struct staging staging = {.store = store};
    OWNED(txn) struct txn txn = {0};
    return room_check(store, blob_room_bytes(store, &content->tar), err) && blob_stage(&staging, &content->tar, err) &&
           begin_change(store, &txn, state, err) && add_version(store, state, 0, content, version, err) &&
           txn_commit(&txn, err);
}

bool store_state_rollback(struct store *store, struct state_name state, int64_t *from, int64_t *version,
                          struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    struct latest latest;
    int64_t id;
    if (!begin_change(store, &txn, state, err) || !find_latest(store, state, &latest, err) ||
        (!*from && !db_integer(store, SQL_state_before, ARGS(NAMED(state), INT(version, latest.original)), from, err)))
        return false;
    if (!*from)
        return error_as(err, CODE_NOT_FOUND, "the state \"%s\" has no earlier version; `sandbatch state rm` empties it",
                        state.name);
    *version = latest.version + 1;
    return find_version(store, state, *from, &id, err) &&
           db_run(store, SQL_state_copy, ARGS(INT(id, id), INT(version, *version), INT(now_ms, store->now_ms)), err) &&
           txn_commit(&txn, err);
}

bool store_state_remove(struct store *store, struct state_name state, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    struct latest latest;
    return begin_change(store, &txn, state, err) && find_latest(store, state, &latest, err) &&
           db_run(store, SQL_state_delete, ARGS(NAMED(state)), err) && txn_commit(&txn, err);
}

/* Sets *id to 0 for a job that saw an empty state, or none. */
static bool version_seen(struct store *store, int64_t job_id, int64_t *id, struct error *err)
{
    OWNED(cursor) struct cursor job = db_read(store, SQL_state_of_job, ARGS(INT(id, job_id)), err);
    *id = cursor_next(&job) ? cursor_int(&job, "state_id") : 0;
    return !job.failed;
}

bool state_pin(struct store *store, int64_t id, int64_t original_id, struct error *err)
{
    int64_t seen, blob_id;
    struct state_content content;
    if (!version_seen(store, original_id, &seen, err) ||
        (seen && !describe_version(store, seen, &blob_id, &content, err)))
        return error_wrap(err, "cannot run job %" PRId64 " as it was", original_id);
    return db_run(store, SQL_state_pin, ARGS(INT(id, id), INT(original, original_id)), err);
}

bool state_commit(struct store *store, int64_t job_id, const struct state_content *content, struct error *err)
{
    OWNED(cursor) struct cursor job = db_query(store, SQL_state_of_job, ARGS(INT(id, job_id)), err);
    if (!cursor_next(&job) || cursor_int(&job, "state_pinned"))
        return !job.failed;
    int64_t version;
    return add_version(store, (struct state_name){cursor_text(&job, "scope"), cursor_text(&job, "state")}, job_id,
                       content, &version, err);
}

bool state_add_to_pack(struct store *store, int64_t job_id, struct stash *stash, struct pack *pack, struct error *err)
{
    int64_t seen;
    struct state_content content;
    if (!version_seen(store, job_id, &seen, err))
        return false;
    if (!seen)
        return true;
    if (pack->part_count == PACK_PARTS_MAX)
        return error_set(err, "the pack has no room for a part with the state");
    if (!open_version(store, seen, stash, &content, err))
        return false;
    pack->parts[pack->part_count++] = content.tar;
    pack->footprint_bytes += content.footprint_bytes;
    pack->file_count += content.file_count;
    return true;
}
