#include "store/queue/watch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/result/outcome.h"
#include "store/queue/output_digest.h"
#include "store/queue/transitions.h"

bool store_check_id(struct store *store, int64_t id, struct error *err)
{
    int64_t exists = 0;
    return db_read_integer(store, SQL_job_exists, ARGS(INT(id, id)), &exists, err) && (exists || no_such_job(id, err));
}

bool store_job_state(struct store *store, int64_t id, struct job_state *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_job_state, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed && no_such_job(id, err);
    enum status status;
    if (!status_parse(cursor_text(&row, "status"), &status))
        return error_set(err, "job %" PRId64 " has an unknown status", id);
    *out = (struct job_state){
        .id = id,
        .name = xstrdup(cursor_text(&row, "name")),
        .status = status,
        .reason = xstrdup(cursor_text(&row, "reason")),
        .reason_code = xstrdup(cursor_text(&row, "reason_code")),
        .cause = xstrdup(cursor_text(&row, "cause")),
        .attempt = cursor_int(&row, "attempts"),
        .owner = xstrdup(cursor_text(&row, "owner")),
        .exit_code = (int)cursor_int_or(&row, "exit_code", UNMEASURED),
        .signal = (int)cursor_int(&row, "signal"),
        .run_id = cursor_int(&row, "run_id"),
        .cached_from = cursor_int(&row, "cached_from"),
        .run_ms = cursor_int_or(&row, "run_ms", UNMEASURED),
    };
    return true;
}

void job_state_cleanup(struct job_state *state)
{
    free(state->name);
    free(state->reason);
    free(state->reason_code);
    free(state->cause);
    free(state->owner);
    *state = (struct job_state){0};
}

bool store_jobs_without_status(struct store *store, const struct ids *ids, enum status status, struct ids *out,
                               struct error *err)
{
    OWNED_MEMORY char *list = ids_json(ids->items, ids->count);
    return db_read_ids(store, SQL_jobs_without_status, ARGS(TEXT(ids, list), TEXT(status, status_name(status))), out,
                       err);
}

bool store_attempt_output(struct store *store, int64_t id, int64_t attempt, struct buffer *out, struct buffer *errors,
                          bool *ended, struct error *err)
{
    OWNED(cursor)
    struct cursor row = db_read(store, SQL_attempt_output, ARGS(INT(id, id), INT(attempt, attempt)), err);
    if (!cursor_next(&row))
        return !row.failed && error_invalid(err, "job %" PRId64 " has no attempt %" PRId64, id, attempt);
    *ended = cursor_int(&row, "finished_ms") != 0;
    cursor_append(&row, "stdout_raw", out);
    cursor_append(&row, "stderr_raw", errors);
    const char *sha256 = cursor_text(&row, "output_sha256"); /* of just these, so both buffers must start empty */
    return !sha256 || same_text(output_digest(out, errors).hex, sha256) ||
           error_as(err, CODE_DAMAGED,
                    "the output of job %" PRId64
                    " is damaged: it does not match its SHA-256; `retry` the job, or restore the store from a backup",
                    id);
}
