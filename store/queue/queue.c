/* The smaller calls of queue.h. */
#include "store/queue/queue.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/queue/transitions.h"

bool store_add_events(struct store *store, int64_t job_id, int64_t attempt, const struct event *events, size_t count,
                      struct error *err)
{
    if (!count)
        return true;
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err) || !store_check_id(store, job_id, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!db_run(store, SQL_event_insert,
                    ARGS(INT(job_id, job_id), INT(attempt, attempt),
                         INT(at_ms, events[i].at_ms ? events[i].at_ms : store->now_ms), TEXT(kind, events[i].kind),
                         TEXT(detail, events[i].detail)),
                    err))
            return false;
    }
    return txn_commit(&txn, err);
}

bool store_cancel(struct store *store, const struct ids *ids, const char *why, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    return txn_write(store, &txn, err) && jobs_cancel(store, ids, REASON_CANCELLED, why, err) && txn_commit(&txn, err);
}

bool store_cancel_requests(struct store *store, const char *owner, struct ids *out, struct error *err)
{
    return db_read_ids(store, SQL_cancel_requests, ARGS(TEXT(owner, owner)), out, err);
}

static bool check_held(struct store *store, int64_t id, struct error *err)
{
    OWNED(job_row) struct job_row job = {0};
    if (!job_row_read(store, id, &job, err))
        return false;
    if (job.status == STATUS_QUEUED && job.unapproved)
        return error_invalid(err,
                             "job %" PRId64 " is not held yet: a worker gathers its url and from inputs first, so "
                             "that they can be reviewed",
                             id);
    return job.status == STATUS_HELD || error_invalid(err, "job %" PRId64 " is not held for approval: its status is %s",
                                                      id, status_name(job.status));
}

static bool review(struct store *store, int64_t id, bool approved, const char *record, struct error *err)
{
    if (!approved)
        return job_end(store, id, (struct status_change){STATUS_REJECTED, reason_name(REASON_REVIEWER), record}, err);
    return db_run(store, SQL_approve, ARGS(INT(id, id)), err) && job_note(store, id, 0, "approved", record, err) &&
           job_advance(store, id, err);
}

bool store_review(struct store *store, const struct ids *ids, bool approved, const char *who, const char *why,
                  struct error *err)
{
    OWNED_MEMORY char *record =
        xasprintf("%s by %s%s%s", approved ? "approved" : "rejected", who, why ? ": " : "", why ? why : "");
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err))
        return false;
    for (size_t i = 0; i < ids->count; i++) {
        if (!check_held(store, ids->items[i], err))
            return false;
    }
    /* Dependants mostly come later, and should be rejected in their own right before they can be skipped. */
    for (size_t i = ids->count; i-- > 0;) {
        if (!review(store, ids->items[i], approved, record, err))
            return false;
    }
    return txn_commit(&txn, err);
}

bool store_owners(struct store *store, struct strings *out, struct error *err)
{
    return db_read_strings(store, SQL_owners, NULL, out, err);
}

static bool list_needed(struct store *store, int64_t id, const char *name, struct needed_jobs *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_needed_by_name, ARGS(INT(id, id), TEXT(name, name)), err);
    while (cursor_next(&row))
        *APPEND(out->items, out->count) = (struct needed_job){
            .id = cursor_int(&row, "id"),
            .name = xstrdup(cursor_text(&row, "name")),
            .params = xstrdup(cursor_text(&row, "params")),
            .succeeded = same_text(cursor_text(&row, "status"), status_name(STATUS_SUCCEEDED)),
        };
    return !row.failed;
}

static bool open_artifacts(struct store *store, struct needed_job *job, struct stash *stash, struct error *err)
{
    OWNED(stored_artifacts) struct stored_artifacts stored = {0};
    if (!store_artifacts(store, job->id, 0, &stored, err))
        return false;
    for (size_t i = 0; i < stored.count; i++) {
        struct artifact *artifact = APPEND(job->artifacts, job->artifact_count);
        artifact->path = xstrdup(stored.items[i].path);
        artifact->executable = stored.items[i].executable;
        if (!store_open_artifact(store, &stored.items[i], stash, &artifact->blob, err))
            return false;
    }
    return true;
}

bool store_needed_jobs(struct store *store, const struct claim *claim, const char *name, struct needed_jobs *out,
                       struct error *err)
{
    size_t first = out->count;
    if (!list_needed(store, claim->job_id, name, out, err))
        return false;
    if (out->count == first)
        return error_invalid(err, "job %" PRId64 " needs no stored job called \"%s\"", claim->job_id, name);
    for (size_t i = first; i < out->count; i++) {
        if (!open_artifacts(store, &out->items[i], &out->stash, err))
            return false;
    }
    return true;
}

char *store_describe_needs(struct store *store, const struct claim *claim, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_needs_described, ARGS(INT(id, claim->job_id)), err);
    return cursor_next(&row) ? xstrdup(cursor_text(&row, "json")) : NULL;
}

bool store_submitted_ms(struct store *store, const struct claim *claim, int64_t *out, struct error *err)
{
    return db_read_integer(store, SQL_job_submitted_ms, ARGS(INT(id, claim->job_id)), out, err);
}

void needed_jobs_cleanup(struct needed_jobs *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct needed_job *job = &list->items[i];
        for (size_t k = 0; k < job->artifact_count; k++)
            free(job->artifacts[k].path);
        free(job->artifacts);
        free(job->name);
        free(job->params);
    }
    free(list->items);
    stash_cleanup(&list->stash);
    *list = (struct needed_jobs){0};
}
