#include "store/queue/derive.h"

#include <inttypes.h>

#include "store/queue/enqueue.h"
#include "store/queue/outbox.h"
#include "store/queue/replay.h"
#include "store/queue/sandboxes.h"
#include "store/queue/setups.h"
#include "store/queue/state.h"

/* The new job stands for its original's step from now on. Unless it is pinned, its run's delivery and hook are due for
 * it. */
static bool join_step(struct store *store, int64_t id, const struct stored_job *original, enum derivation how,
                      struct error *err)
{
    if (!db_run(store, SQL_step_join, ARGS(INT(id, id), INT(parent_id, original->id)), err) ||
        !db_run(store, SQL_step_hand_over, ARGS(INT(id, id)), err))
        return false;
    if (how == DERIVE_PINNED_RETRY)
        return true;
    OWNED(cursor) struct cursor run = db_query(store, SQL_run_targets, ARGS(INT(run_id, original->run_id)), err);
    if (!cursor_next(&run))
        return !run.failed;
    return outbox_add(store, id, OUTBOX_DELIVERY, cursor_text(&run, "deliver"), err) &&
           outbox_add(store, id, OUTBOX_HOOK, cursor_text(&run, "on_finish"), err);
}

/* Makes a job with `spec` from the original, in the run `run_id`. The caller adds what it needs. */
static bool job_derive(struct store *store, const struct stored_job *original, enum derivation how,
                       const struct spec *spec, int64_t run_id, const struct submit_options *options, int64_t *id,
                       struct error *err)
{
    OWNED_MEMORY char *spec_json = spec_text(spec);
    struct new_job job = {.spec = spec,
                          .spec_json = spec_json,
                          .pack = &original->pack,
                          .policy_id = original->policy_id,
                          .run_id = run_id};
    if (how != DERIVE_DEBUG) {
        job.parent_id = original->id;
        job.reuse = original->reuse;
        job.has_needs = true;
    }
    if (!job_create(store, &job, options, id, err))
        return false;

    const bool keeps_inputs = !spec->needs_gathering && spec_gathers(spec);
    const struct arg *both = ARGS(INT(id, *id), INT(parent_id, original->id), INT(ungathered, spec->needs_gathering));
    if (!db_run(store, SQL_copy_parts, both, err))
        return false;
    const bool pinned = (how != DERIVE_RETRY && how != DERIVE_REPAIR) || spec->replay_of;
    if (pinned && !state_pin(store, *id, original->id, err))
        return false;
    if (how == DERIVE_DEBUG)
        return true;
    if (!db_run(store, SQL_copy_findings, both, err) ||
        !db_run(store, SQL_setup_copy, ARGS(INT(id, *id), INT(parent_id, original->id)), err) ||
        !db_run(store, SQL_copy_gathering, both, err))
        return false;
    if (spec->cache && !json_array_size(spec->mounts) &&
        !db_run(store, SQL_cache_derive,
                ARGS(INT(id, *id), INT(parent_id, original->id), INT(keeps_inputs, keeps_inputs)), err))
        return false;
    return how == DERIVE_REPLAY || join_step(store, *id, original, how, err);
}

bool store_debug(struct store *store, int64_t original_id, const struct spec *spec, int64_t sandbox, int64_t *id,
                 struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(stored_job) struct stored_job original = {0};
    if (!txn_write(store, &txn, err) || !stored_job_read(store, original_id, &original, err))
        return false;
    const struct submit_options options = {.scope = original.scope, .sandbox = sandbox};
    int64_t run_id, setup_id = 0;
    if (!store_sandbox_use(store, sandbox, original.scope, err) || !run_create(store, &options, NULL, &run_id, err) ||
        !job_derive(store, &original, DERIVE_DEBUG, spec, run_id, &options, id, err) ||
        !store_setup_of(store, original_id, &setup_id, err))
        return false;
    if (setup_id && !db_run(store, SQL_setup_use, ARGS(INT(id, *id), INT(setup_id, setup_id)), err))
        return false;
    return txn_commit(&txn, err);
}

bool job_check_derivable(struct store *store, const struct job_row *job, bool afresh, struct error *err)
{
    int64_t lost = 0, removed = 0;
    if (job->sandbox)
        return error_invalid(err, "it was a step of a kept sandbox, whose files are not stored");
    if (!job->has_pack)
        return error_invalid(err, "it was %s before its files were stored; submit its manifest again",
                             job->status == STATUS_ERROR ? "refused" : status_name(job->status));
    if (!db_integer(store, SQL_setup_removed, ARGS(INT(id, job->id)), &removed, err))
        return false;
    if (removed)
        return error_invalid(err, "its set-up, job %" PRId64 ", was removed; submit its manifest again", removed);
    if ((afresh || job->ungathered || !job->attempts) &&
        !db_integer(store, SQL_lost_need, ARGS(INT(id, job->id)), &lost, err))
        return false;
    return !lost ||
           error_invalid(err, "gc has removed job %" PRId64 ", which it needs; submit its manifest again", lost);
}

static bool check_retryable(struct store *store, const struct job_row *job, struct error *err)
{
    if (job->state != QUEUE_ENDED)
        return error_invalid(err, "it is still %s; wait for it or cancel it first", status_name(job->status));
    return job_check_derivable(store, job, false, err);
}

static bool make_replay(struct store *store, const struct job_row *parent, struct spec *spec, struct error *err)
{
    if (!spec->replay_of && !parent->attempts)
        return error_invalid(err, "it never ran, so there is nothing to replay");
    spec->replay_of = spec->replay_of ? spec->replay_of : parent->id;
    spec->retries.max = 0;
    return store_check_replayable(store, spec->replay_of, err);
}

/* One call of jobs_derive. */
struct retrying {
    struct store *store;
    const struct token *token;
    const struct ids *afresh;
    json_t *replay_runs; /* scope -> the new run that holds the replays of that scope */
};

static bool replay_run(struct retrying *retrying, const struct submit_options *options, int64_t *run_id,
                       struct error *err)
{
    const char *scope = options->scope ? options->scope : "";
    *run_id = json_integer_at(retrying->replay_runs, scope, 0);
    if (!*run_id && !run_create(retrying->store, options, NULL, run_id, err))
        return false;
    json_object_set_new_nocheck(retrying->replay_runs, scope, json_integer(*run_id));
    return true;
}

static bool retry_one(struct retrying *retrying, int64_t original_id, enum derivation how, int64_t *id,
                      struct error *err)
{
    struct store *store = retrying->store;
    OWNED(job_row) struct job_row row = {0};
    OWNED(stored_job) struct stored_job original = {0};
    if (!job_row_read(store, original_id, &row, err))
        return false;
    if ((how != DERIVE_REPAIR && !check_retryable(store, &row, err)) ||
        !stored_job_read(store, original_id, &original, err))
        return error_wrap(err, "cannot retry job %" PRId64, original_id);
    if (ids_contain(retrying->afresh, original_id) && !stored_job_ungather(store, &original, err))
        return error_wrap(err, "cannot retry job %" PRId64, original_id);
    /* A replay stays one when it is retried, so that retrying it cannot start to spend. */
    if ((how == DERIVE_REPLAY || original.spec->replay_of) && !make_replay(store, &row, original.spec, err))
        return error_wrap(err, "cannot replay job %" PRId64, original_id);

    const struct submit_options options = {.scope = original.scope, .token = retrying->token};
    int64_t run_id = original.run_id;
    if (how == DERIVE_REPLAY && run_id && !replay_run(retrying, &options, &run_id, err))
        return false;
    return job_derive(store, &original, how, original.spec, run_id, &options, id, err);
}

static bool rebuild_setup(struct retrying *retrying, int64_t failed_id, int64_t before_id, int64_t *id,
                          struct error *err)
{
    struct store *store = retrying->store;
    OWNED(stored_job) struct stored_job failed = {0};
    if (!stored_job_read(store, failed_id, &failed, err))
        return error_wrap(err, "cannot retry the set-up, job %" PRId64, failed_id);
    const struct submit_options options = {.scope = failed.scope, .token = retrying->token};
    if (!job_derive(store, &failed, DERIVE_RETRY, failed.spec, 0, &options, id, err))
        return false;
    if (before_id && !db_run(store, SQL_setup_use, ARGS(INT(id, *id), INT(setup_id, before_id)), err))
        return false;
    return jobs_check_needs(store, &(struct ids){id, 1}, err);
}

/* Sets *setup_id to the job's set-up, or to 0 for none. If that could not be built, it is a later one for the same
 * recipe, or else a retry of that one. The same goes for the set-ups before it in its chain. */
static bool usable_setup(struct retrying *retrying, int64_t id, int64_t *setup_id, struct error *err)
{
    struct store *store = retrying->store;
    OWNED(cursor) struct cursor failed = db_query(store, SQL_setup_failed, ARGS(INT(id, id)), err);
    *setup_id = 0;
    if (!cursor_next(&failed))
        return !failed.failed && db_integer(store, SQL_setup_of_job, ARGS(INT(id, id)), setup_id, err);
    const int64_t failed_id = cursor_int(&failed, "id");
    OWNED_MEMORY char *key = xstrdup(cursor_text(&failed, "key"));
    OWNED_MEMORY char *image_id = xstrdup(cursor_text(&failed, "image_id"));
    cursor_cleanup(&failed);
    int64_t before_id;
    if (!usable_setup(retrying, failed_id, &before_id, err) ||
        !db_integer(store, SQL_setup_find, ARGS(TEXT(key, key), TEXT(image_id, image_id), INT(before_id, before_id)),
                    setup_id, err))
        return false;
    return *setup_id || rebuild_setup(retrying, failed_id, before_id, setup_id, err);
}

static bool renew_setup(struct retrying *retrying, int64_t id, struct error *err)
{
    int64_t setup_id;
    if (!usable_setup(retrying, id, &setup_id, err))
        return false;
    return !setup_id || db_run(retrying->store, SQL_setup_replace, ARGS(INT(id, id), INT(setup_id, setup_id)), err);
}

static bool copy_needs(struct store *store, int64_t id, int64_t parent_id, enum derivation how, int64_t first_new_id,
                       struct error *err)
{
    if (how == DERIVE_REPLAY || how == DERIVE_REPAIR)
        return db_run(store, how == DERIVE_REPLAY ? SQL_copy_needs : SQL_latest_needs,
                      ARGS(INT(id, id), INT(parent_id, parent_id)), err);
    return db_run(store, SQL_retry_needs, ARGS(INT(id, id), INT(parent_id, parent_id), INT(first_new_id, first_new_id)),
                  err);
}

bool jobs_derive(struct store *store, const struct ids *ids, enum derivation how, const struct ids *afresh,
                 const struct token *token, struct ids *copies, struct error *err)
{
    OWNED(json) json_t *replay_runs = json_object();
    struct retrying retrying = {store, token, afresh, replay_runs};
    int64_t newest_before = 0;
    if (!db_integer(store, SQL_newest_job, NULL, &newest_before, err))
        return false;
    for (size_t i = 0; i < ids->count; i++) {
        if (!retry_one(&retrying, ids->items[i], how, APPEND(copies->items, copies->count), err))
            return false;
    }
    /* Only now, because a copy may need another copy. */
    for (size_t i = 0; i < copies->count; i++) {
        if (!copy_needs(store, copies->items[i], ids->items[i], how, copies->items[0], err) ||
            !renew_setup(&retrying, copies->items[i], err))
            return false;
    }
    return jobs_check_needs(store, copies, err) && token_admit_jobs(store, token, newest_before, err);
}

bool store_retry(struct store *store, const struct ids *ids, enum derivation how, const struct token *token,
                 struct ids *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids copies = {0};
    if (!txn_write(store, &txn, err) || !jobs_derive(store, ids, how, &(struct ids){0}, token, &copies, err) ||
        !txn_commit(&txn, err))
        return false;
    for (size_t i = 0; i < copies.count; i++)
        ids_add(out, copies.items[i]);
    return true;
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
