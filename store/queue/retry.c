/* store_retry: new jobs from stored ones. */
#include <inttypes.h>
#include <stdlib.h>

#include "store/queue/enqueue.h"
#include "store/queue/service_calls.h"

static bool check_retryable(struct store *store, const struct job_row *job, struct error *err)
{
    int64_t lost = 0, removed = 0;
    if (!status_is_final(job->status))
        return error_invalid(err, "it is still %s; wait for it or cancel it first", status_name(job->status));
    if (job->sandbox)
        return error_invalid(err, "it was a step of a kept sandbox, whose files are not stored");
    if (!job->has_pack)
        return error_invalid(err, "it was %s before its files were stored; submit its manifest again",
                             job->status == STATUS_ERROR ? "refused" : status_name(job->status));
    if (!db_integer(store, SQL_setup_removed, ARGS(INT(id, job->id)), &removed, err))
        return false;
    if (removed)
        return error_invalid(err, "its set-up, job %" PRId64 ", was removed; submit its manifest again", removed);
    if (!job->attempts && !db_integer(store, SQL_lost_need, ARGS(INT(id, job->id)), &lost, err))
        return false;
    return !lost ||
           error_invalid(err, "gc has removed job %" PRId64 ", which it needs; submit its manifest again", lost);
}

/* A replay stays one when it is copied, so that retrying it cannot start to spend. */
static bool make_replay(struct store *store, const struct job_row *parent, struct spec *spec, struct error *err)
{
    if (!spec->replay_of && !parent->attempts)
        return error_invalid(err, "it never ran, so there is nothing to replay");
    spec->replay_of = spec->replay_of ? spec->replay_of : parent->id;
    spec->retries.max = 0;
    return store_check_replayable(store, spec->replay_of, err);
}

static bool copy_job(struct store *store, const struct token *token, int64_t parent_id, bool replay, int64_t *id,
                     struct error *err)
{
    OWNED(job_row) struct job_row parent = {0};
    if (!job_row_read(store, parent_id, &parent, err))
        return false;
    if (!check_retryable(store, &parent, err))
        return error_wrap(err, "cannot retry job %" PRId64, parent_id);

    OWNED(cursor) struct cursor source = db_query(store, SQL_retry_source, ARGS(INT(id, parent_id)), err);
    if (!cursor_next(&source))
        return false;
    OWNED_MEMORY char *spec_json = xstrdup(cursor_text(&source, "spec"));
    if (!stored_text_check(spec_json, cursor_text(&source, "spec_sha256"), "spec", err))
        return error_wrap(err, "cannot retry job %" PRId64, parent_id);
    OWNED(spec) struct spec *spec = spec_restore(spec_json, err);
    if (!spec)
        return false;
    if ((replay || spec->replay_of) && !make_replay(store, &parent, spec, err))
        return error_wrap(err, "cannot replay job %" PRId64, parent_id);
    if (replay) {
        OWNED(json) json_t *changed = spec_to_json(spec);
        free(spec_json);
        spec_json = json_compact(changed);
    }
    struct pack pack = cursor_pack(&source);
    struct new_job job = {spec, spec_json, &pack, cursor_int(&source, "policy_id"), .parent_id = parent_id};
    return enqueue(store, &job, &(struct submit_options){.scope = parent.scope, .token = token}, id, err) &&
           (!spec->replay_of ||
            db_run(store, SQL_replay_mark, ARGS(INT(id, *id), INT(replay_of, spec->replay_of)), err)) &&
           db_run(store, SQL_retry_parts, ARGS(INT(id, *id), INT(parent_id, parent_id)), err) &&
           db_run(store, SQL_setup_copy, ARGS(INT(id, *id), INT(parent_id, parent_id)), err) &&
           db_run(store, SQL_retry_findings, ARGS(INT(id, *id), INT(parent_id, parent_id)), err);
}

/* A set-up that could not be built gives way to a later one for the same recipe, or else is tried again. */
static bool renew_setup(struct store *store, const struct token *token, int64_t id, struct error *err)
{
    OWNED(cursor) struct cursor failed = db_query(store, SQL_setup_failed, ARGS(INT(id, id)), err);
    if (!cursor_next(&failed))
        return !failed.failed;
    int64_t setup_id = 0, failed_id = cursor_int(&failed, "id");
    if (!db_integer(store, SQL_setup_find,
                    ARGS(TEXT(key, cursor_text(&failed, "key")), TEXT(image_id, cursor_text(&failed, "image_id"))),
                    &setup_id, err))
        return false;
    cursor_cleanup(&failed);
    return (setup_id || copy_job(store, token, failed_id, false, &setup_id, err)) &&
           db_run(store, SQL_setup_replace, ARGS(INT(id, id), INT(setup_id, setup_id)), err);
}

bool store_retry_for(struct store *store, const struct token *token, const struct ids *ids, bool replay,
                     struct ids *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids copies = {0};
    int64_t newest_before = 0;
    if (!txn_write(store, &txn, err) || !db_integer(store, SQL_newest_job, NULL, &newest_before, err))
        return false;
    for (size_t i = 0; i < ids->count; i++) {
        if (!copy_job(store, token, ids->items[i], replay, APPEND(copies.items, copies.count), err))
            return false;
    }
    for (size_t i = 0; i < copies.count; i++) {
        int64_t id = copies.items[i], parent_id = ids->items[i];
        bool linked =
            replay ? db_run(store, SQL_replay_needs, ARGS(INT(id, id), INT(parent_id, parent_id)), err)
                   : db_run(store, SQL_retry_needs,
                            ARGS(INT(id, id), INT(parent_id, parent_id), INT(first_new_id, copies.items[0])), err);
        if (!linked || !renew_setup(store, token, id, err))
            return false;
    }
    if (!enqueue_settle(store, &copies, err) || !token_admit_jobs(store, token, newest_before, err) ||
        !txn_commit(&txn, err))
        return false;
    for (size_t i = 0; i < copies.count; i++)
        ids_add(out, copies.items[i]);
    return true;
}

bool store_retry(struct store *store, const struct ids *ids, struct ids *out, struct error *err)
{
    return store_retry_for(store, NULL, ids, false, out, err);
}

bool store_add_skipped(struct store *store, struct ids *ids, struct error *err)
{
    OWNED_MEMORY char *list = ids_json(ids->items, ids->count);
    return db_read_ids(store, SQL_skipped_because_of, ARGS(TEXT(ids, list)), ids, err);
}

static bool leave_out_unretryable(struct store *store, const struct ids *ids, struct ids *left_out,
                                  struct strings *reasons, struct error *err)
{
    for (size_t i = 0; i < ids->count; i++) {
        OWNED(job_row) struct job_row job = {0};
        if (job_row_read(store, ids->items[i], &job, err) && check_retryable(store, &job, err))
            continue;
        if (err->kind != ERROR_INVALID)
            return false;
        ids_add(left_out, ids->items[i]);
        strings_addf(reasons, "job %" PRId64 " is not retried: %s", ids->items[i], err->message);
    }
    return true;
}

bool store_keep_retryable(struct store *store, struct ids *ids, struct strings *reasons, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids left_out = {0};
    OWNED(ids) struct ids dependants = {0};
    if (!txn_read(store, &txn, err) || !leave_out_unretryable(store, ids, &left_out, reasons, err))
        return false;
    OWNED_MEMORY char *list = ids_json(left_out.items, left_out.count);
    if (!db_ids(store, SQL_skipped_because_of, ARGS(TEXT(ids, list)), &dependants, err))
        return false;
    ids_sort(&left_out);
    ids_sort(&dependants);
    size_t kept = 0;
    for (size_t i = 0; i < ids->count; i++) {
        int64_t id = ids->items[i];
        if (ids_contain(&left_out, id))
            continue;
        if (ids_contain(&dependants, id))
            strings_addf(reasons, "job %" PRId64 " is not retried: it needs a job that is not", id);
        else
            ids->items[kept++] = id;
    }
    ids->count = kept;
    return true;
}
