#include "store/queue/repair.h"

#include <inttypes.h>
#include <string.h>

#include "store/blobs/content.h"
#include "store/queue/derive.h"
#include "store/queue/transitions.h"

void repaired_cleanup(struct repaired *repaired)
{
    ids_cleanup(&repaired->originals);
    ids_cleanup(&repaired->copies);
    strings_cleanup(&repaired->left_out);
}

/* Up to 1.1.0 the store kept no record of a job before gathering, but what was gathered is its pack's last part. Only
 * code with `as: .` may have added no part. The sizes stay those of the whole pack, which errs on the safe side. */
static bool record_older_gathering(struct store *store, const struct stored_job *job, struct error *err)
{
    OWNED(stash) struct stash stash = {0};
    struct pack pack;
    if (!store_job_pack(store, job->id, &stash, &pack, err))
        return false;
    bool has_own_part = job->spec->when != NULL;
    for (size_t i = 0; i < json_array_size(job->spec->inputs); i++) {
        const json_t *input = json_array_get(job->spec->inputs, i);
        has_own_part |= json_object_get(input, "url") ||
                        (json_object_get(input, "from") && !same_text(json_text_at(input, "path"), ""));
    }
    if (!has_own_part || !pack.part_count)
        return error_invalid(err, "an older sandbatch gathered its code; submit its manifest again");

    pack.part_count--;
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    if (!pack_stream(&pack, sink_to_sha256, &sha256, err))
        return false;
    struct spec spec = *job->spec;
    spec.needs_gathering = true;
    OWNED_MEMORY char *spec_json = spec_text(&spec);
    const struct digest pack_sha256 = digest_finish(&sha256), spec_sha256 = digest_of(spec_json, strlen(spec_json));
    return db_run(store, SQL_gathering_record_older,
                  ARGS(INT(id, job->id), INT(parts, pack.part_count), TEXT(pack_sha256, pack_sha256.hex),
                       TEXT(spec_sha256, spec_sha256.hex), TEXT(spec, spec_json)),
                  err);
}

/* Sets *afresh if the job is to gather its inputs again. It must if it is `stale`: a job that it needs is replaced. */
static bool check_job(struct store *store, const struct repair *repair, int64_t id, bool stale, bool *afresh,
                      struct error *err)
{
    OWNED(job_row) struct job_row job = {0};
    OWNED(stored_job) struct stored_job stored = {0};
    if (!job_row_read(store, id, &job, err) || !job_check_derivable(store, &job, false, err) ||
        !stored_job_read(store, id, &stored, err))
        return false;
    *afresh = false;
    if (!spec_gathers(stored.spec) || !(stale || repair->run_id))
        return true;
    if (!stored_job_ungather(store, &stored, err))
        return false;
    const bool is_recorded = stored.spec->needs_gathering || record_older_gathering(store, &stored, err);
    *afresh = is_recorded && job_check_derivable(store, &job, true, err);
    return *afresh || (!stale && err->kind == ERROR_INVALID);
}

static bool plan(struct store *store, const struct repair *repair, struct repaired *out, struct ids *afresh_ids,
                 struct error *err)
{
    OWNED(ids) struct ids broken = {0};
    if (repair->run_id && !db_ids(store, SQL_run_broken_jobs, ARGS(INT(run_id, repair->run_id)), &broken, err))
        return false;
    const struct ids *first = repair->run_id ? &broken : repair->ids;
    OWNED_MEMORY char *list = ids_json(first->items, first->count);
    OWNED(ids) struct ids blocked = {0}; /* skipped because of a job that is left out, as they would be again */
    OWNED(cursor)
    struct cursor row = db_query(store, SQL_with_downstream,
                                 ARGS(TEXT(ids, list), INT_IF(repair->run_id, run_id, repair->run_id)), err);
    while (cursor_next(&row)) {
        const int64_t id = cursor_int(&row, "id");
        bool afresh;
        if (ids_contain(&blocked, id)) {
            strings_addf(&out->left_out, "job %" PRId64 " cannot run again: it needs a job that cannot", id);
            continue;
        }
        if (!check_job(store, repair, id, cursor_int(&row, "stale"), &afresh, err)) {
            if (err->kind != ERROR_INVALID)
                return false;
            strings_addf(&out->left_out, "job %" PRId64 " cannot run again: %s", id, err->message);
            OWNED_MEMORY char *left_out = ids_json(&id, 1);
            if (!db_ids(store, SQL_skipped_because_of, ARGS(TEXT(ids, left_out)), &blocked, err))
                return false;
            ids_sort(&blocked);
            continue;
        }
        if (!repair->permits(repair->context, id, err))
            return false;
        ids_add(&out->originals, id);
        if (afresh)
            ids_add(afresh_ids, id);
    }
    return !row.failed;
}

bool store_repair(struct store *store, const struct repair *repair, struct repaired *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids afresh = {0};
    return txn_write(store, &txn, err) && plan(store, repair, out, &afresh, err) &&
           jobs_derive(store, &out->originals, DERIVE_REPAIR, &afresh, repair->token, &out->copies, err) &&
           jobs_cancel(store, &out->originals, REASON_REPLACED,
                       "a job that it needs runs again, and a new job takes its place", err) &&
           txn_commit(&txn, err);
}

bool store_retry_advice(struct store *store, const struct ids *ids, struct strings *out, struct error *err)
{
    OWNED_MEMORY char *list = ids_json(ids->items, ids->count);
    return db_read_strings(store, SQL_retry_advice, ARGS(TEXT(ids, list)), out, err);
}
