#include "store/queue/stored_job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/queue/enqueue.h"
#include "store/queue/sandboxes.h"
#include "store/queue/setups.h"
#include "store/queue/state.h"

static const char *what_is_missing(struct cursor *row)
{
    if (!cursor_text(row, "pack_sha256"))
        return "it ended before its files were stored";
    if (cursor_int(row, "sandbox_id"))
        return "it was a step of a kept sandbox, whose files are not stored";
    if (cursor_int(row, "lacks_setup"))
        return "its set-up has not succeeded; debug that job instead";
    return cursor_int(row, "ungathered") ? "its url and from inputs have not been gathered" : NULL;
}

bool store_read_job(struct store *store, int64_t id, struct stored_job *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err))
        return false;
    OWNED(cursor) struct cursor row = db_query(store, SQL_stored_job, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed && no_such_job(id, err);
    if (what_is_missing(&row))
        return error_invalid(err, "the files of job %" PRId64 " cannot be had: %s", id, what_is_missing(&row));
    *out = (struct stored_job){
        .id = id,
        .policy_id = cursor_int(&row, "policy_id"),
        .pack = cursor_pack(&row),
        .scope = xstrdup(cursor_text(&row, "scope")),
    };
    const char *spec = cursor_text(&row, "spec"), *policy = cursor_text(&row, "policy");
    return stored_text_check(spec, cursor_text(&row, "spec_sha256"), "spec", err) &&
           stored_text_check(policy, cursor_text(&row, "policy_sha256"), "policy", err) &&
           (out->spec = spec_restore(spec, err)) && (out->policy = policy_restore(policy ? policy : "", err));
}

bool store_submit_in_place(struct store *store, const struct stored_job *job, const struct spec *spec, int64_t sandbox,
                           int64_t *id, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(job_row) struct job_row original = {0}; /* read again, as gc may have removed it */
    OWNED_MEMORY char *spec_json = spec_text(spec);
    const struct new_job step = {.spec = spec, .spec_json = spec_json, .pack = &job->pack, .policy_id = job->policy_id};
    if (!txn_write(store, &txn, err) || !job_row_read(store, job->id, &original, err) ||
        !store_sandbox_use(store, sandbox, job->scope, err) ||
        !enqueue(store, &step, &(struct submit_options){.scope = job->scope, .sandbox = sandbox}, id, err))
        return false;
    int64_t setup_id = 0;
    return db_run(store, SQL_retry_parts, ARGS(INT(id, *id), INT(parent_id, job->id)), err) &&
           (!spec->state || state_pin(store, *id, job->id, err)) && store_setup_of(store, job->id, &setup_id, err) &&
           (!setup_id || db_run(store, SQL_setup_use, ARGS(INT(id, *id), INT(setup_id, setup_id)), err)) &&
           txn_commit(&txn, err);
}

void stored_job_cleanup(struct stored_job *job)
{
    spec_cleanup(&job->spec);
    policy_cleanup(&job->policy);
    free(job->scope);
}
