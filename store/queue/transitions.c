/* Decides where a job goes next, and passes the news on. When a job ends, its dependants are released or skipped,
 * which may end those in turn, and the next firing of its schedule may start. */
#include "store/queue/transitions.h"

#include <inttypes.h>

#include "store/queue/cache.h"
#include "store/queue/outbox.h"

bool findings_put(struct store *store, int64_t id, int64_t attempt, const struct findings *findings, struct error *err)
{
    for (size_t i = 0; findings && i < findings->count; i++) {
        const struct finding *each = &findings->items[i];
        if (!db_run(store, SQL_finding_insert,
                    ARGS(INT(job_id, id), INT(attempt, attempt), TEXT(source, each->source), TEXT(kind, each->kind),
                         TEXT(action, each->action), TEXT(detail, each->detail)),
                    err))
            return false;
    }
    return true;
}

/* Leaves *earliest_ms alone when the schedule has no unfinished job. */
static bool earliest_firing(struct store *store, const struct job_row *job, int64_t *earliest_ms, struct error *err)
{
    return !job->schedule || db_integer(store, SQL_earliest_unfinished_firing,
                                        ARGS(TEXT(schedule, job->schedule), TEXT(scope, job->scope)), earliest_ms, err);
}

bool job_next_state(struct store *store, const struct job_row *job, enum queue_state *next, struct error *err)
{
    int64_t earliest_ms = job->scheduled_ms;
    if (!earliest_firing(store, job, &earliest_ms, err))
        return false;
    if (job->unapproved && !job->ungathered)
        *next = QUEUE_HELD;
    else if (job->unmet)
        *next = QUEUE_NEEDS;
    else
        *next = earliest_ms < job->scheduled_ms ? QUEUE_OVERLAP : QUEUE_READY;
    return true;
}

/* Adds the names of the needed jobs. */
static bool explain_needs(struct store *store, int64_t id, struct buffer *reason, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_need_names, ARGS(INT(id, id)), err);
    if (cursor_next(&row) && cursor_text(&row, "names"))
        buffer_printf(reason, ": %s", cursor_text(&row, "names"));
    return !row.failed;
}

static bool end_alone(struct store *store, const struct job_row *job, struct status_change change, struct error *err);

static bool end_cached(struct store *store, const struct job_row *job, int64_t source_id, struct error *err)
{
    OWNED_MEMORY char *reason = xasprintf("cached from job %" PRId64, source_id);
    return end_alone(store, job, (struct status_change){STATUS_SUCCEEDED, reason_name(REASON_EXITED), reason}, err);
}

/* job_advance, but a job that the cache ends is added to `ended`, and its dependants are left to the caller. */
static bool advance_alone(struct store *store, int64_t id, struct ids *ended, struct error *err)
{
    OWNED(job_row) struct job_row job = {0};
    if (!job_row_read(store, id, &job, err))
        return false;
    if (job.state == QUEUE_ENDED)
        return true;
    enum queue_state next;
    if (!job_next_state(store, &job, &next, err))
        return false;
    int64_t source_id = 0;
    if (next == QUEUE_READY && job.uses_cache && !job.attempts && !job.cancel_code &&
        !cache_take(store, &job, &source_id, err))
        return false;
    if (source_id) {
        ids_add(ended, id);
        return end_cached(store, &job, source_id, err);
    }
    const struct status_change shown = queue_state_status(next);
    OWNED(buffer) struct buffer reason = {0};
    buffer_add(&reason, shown.reason);
    if (next == QUEUE_NEEDS && !explain_needs(store, id, &reason, err))
        return false;
    txn_wake(store, WAKE_RESULT);
    if (!job_move(store, &job, (struct move){.to = next, .reason = reason.data}, err))
        return false;
    return shown.status == job.status || job_note(store, id, 0, status_name(shown.status), reason.data, err);
}

static bool release_next_firing(struct store *store, const struct job_row *ended, struct error *err)
{
    int64_t earliest_ms = ended->scheduled_ms;
    if (!earliest_firing(store, ended, &earliest_ms, err))
        return false;
    OWNED(ids) struct ids waiting = {0};
    if (earliest_ms > ended->scheduled_ms &&
        !db_ids(store, SQL_jobs_waiting_for_overlap,
                ARGS(TEXT(schedule, ended->schedule), TEXT(scope, ended->scope), INT(scheduled_ms, earliest_ms)),
                &waiting, err))
        return false;
    for (size_t i = 0; i < waiting.count; i++) {
        if (!job_advance(store, waiting.items[i], err))
            return false;
    }
    return true;
}

/* Ends one job, and leaves its dependants to the caller. */
static bool end_alone(struct store *store, const struct job_row *job, struct status_change change, struct error *err)
{
    if (!job_move(store, job, (struct move){.to = QUEUE_ENDED, .ending = change}, err) ||
        !job_note(store, job->id, job->owner ? job->attempts : 0, status_name(change.status), change.reason, err) ||
        !outbox_job_ended(store, job->id, err))
        return false;
    if (job->sandbox) {
        txn_wake(store, WAKE_WORK);
        if (!db_run(store, SQL_sandbox_touch, ARGS(INT(id, job->sandbox), INT(now_ms, store->now_ms)), err))
            return false;
    }
    if (job->schedule && !db_run(store, SQL_schedule_pause_if_failing, ARGS(INT(job_id, job->id)), err))
        return false;
    return release_next_firing(store, job, err);
}

static struct status_change cancelled(const struct job_row *job)
{
    return (struct status_change){STATUS_CANCELLED, job->cancel_code, job->cancel_reason};
}

/* Leaves *out alone unless the needed job is this one's set-up. */
static bool explain_failed_setup(struct store *store, int64_t id, const struct job_row *needed, char **out,
                                 struct error *err)
{
    OWNED(cursor)
    struct cursor row = db_query(store, SQL_setup_failure_text, ARGS(INT(id, id), INT(needed_id, needed->id)), err);
    if (!cursor_next(&row))
        return !row.failed;
    const char *step = cursor_text(&row, "step"), *output = cursor_text(&row, "output");
    OWNED_MEMORY char *what = step ? xasprintf("its image's step `%s`", step) : xstrdup("its set-up");
    *out = xasprintf("%s, job %" PRId64 ", ended with the status %s (%s)%s%s", what, cursor_int(&row, "id"),
                     cursor_text(&row, "status"), cursor_text(&row, "reason"), *output ? ": " : "", output);
    return true;
}

static bool was_not_needed(const struct job_row *job)
{
    return same_text(job->reason_code, reason_name(REASON_NOT_NEEDED));
}

/* Moves a job on, or skips it and adds it to `ended`. `needed` is one of its needs that did not succeed, or NULL. */
static bool decide_by_needs(struct store *store, const struct job_row *job, const struct job_row *needed,
                            struct ids *ended, struct error *err)
{
    OWNED_MEMORY char *reason = NULL;
    if (needed && !explain_failed_setup(store, job->id, needed, &reason, err))
        return false;
    enum reason code = REASON_SETUP_FAILED;
    if (!reason && needed && !job->run_when) {
        code = was_not_needed(needed) ? REASON_NOT_NEEDED : REASON_NEED_FAILED;
        reason = xasprintf("it needs job %" PRId64 " (%s), which ended with the status %s", needed->id, needed->name,
                           status_name(needed->status));
    } else if (!reason && same_text(job->run_when, "failed") && !job->unmet && (!needed || was_not_needed(needed))) {
        code = REASON_NOT_NEEDED;
        reason = xstrdup("it runs only when a job that it needs does not succeed, and none failed");
    }
    if (!reason)
        return advance_alone(store, job->id, ended, err);
    struct status_change skipped = {STATUS_SKIPPED, reason_name(code), reason};
    ids_add(ended, job->id);
    return end_alone(store, job, job->cancel_code ? cancelled(job) : skipped, err);
}

/* The same, by how all of its needs have ended so far. */
static bool decide_by_all_needs(struct store *store, const struct job_row *job, struct ids *ended, struct error *err)
{
    int64_t failed_id = 0;
    OWNED(job_row) struct job_row failed = {0};
    if (!db_integer(store, SQL_failed_need, ARGS(INT(id, job->id)), &failed_id, err))
        return false;
    if (failed_id && !job_row_read(store, failed_id, &failed, err))
        return false;
    return decide_by_needs(store, job, failed_id ? &failed : NULL, ended, err);
}

static bool tell_dependant(struct store *store, int64_t id, const struct job_row *needed, struct ids *ended,
                           struct error *err)
{
    OWNED(job_row) struct job_row job = {0};
    if (!db_run(store, SQL_need_met, ARGS(INT(id, id)), err) || !job_row_read(store, id, &job, err))
        return false;
    if (job.run_when)
        return job.unmet || decide_by_all_needs(store, &job, ended, err);
    if (needed->status != STATUS_SUCCEEDED)
        return decide_by_needs(store, &job, needed, ended, err);
    return job.unmet || advance_alone(store, id, ended, err);
}

/* A list and not recursion, since a chain of needs may be as long as a submission. */
static bool tell_dependants(struct store *store, struct ids *ended, struct error *err)
{
    for (size_t next = 0; next < ended->count; next++) {
        OWNED(ids) struct ids dependants = {0};
        OWNED(job_row) struct job_row needed = {0};
        if (!db_ids(store, SQL_unfinished_dependants, ARGS(INT(id, ended->items[next])), &dependants, err) ||
            (dependants.count && !job_row_read(store, ended->items[next], &needed, err)))
            return false;
        for (size_t i = 0; i < dependants.count; i++)
            if (!tell_dependant(store, dependants.items[i], &needed, ended, err))
                return false;
    }
    return true;
}

bool job_advance(struct store *store, int64_t id, struct error *err)
{
    OWNED(ids) struct ids ended = {0};
    return advance_alone(store, id, &ended, err) && tell_dependants(store, &ended, err);
}

bool jobs_check_needs(struct store *store, const struct ids *ids, struct error *err)
{
    /* All are counted first, because skipping one counts down those that need it. */
    for (size_t i = 0; i < ids->count; i++) {
        if (!db_run(store, SQL_needs_count, ARGS(INT(id, ids->items[i])), err))
            return false;
    }
    for (size_t i = 0; i < ids->count; i++) {
        OWNED(ids) struct ids ended = {0};
        OWNED(job_row) struct job_row job = {0};
        if (!job_row_read(store, ids->items[i], &job, err))
            return false;
        if (job.state == QUEUE_ENDED)
            continue;
        if (!decide_by_all_needs(store, &job, &ended, err) || !tell_dependants(store, &ended, err))
            return false;
    }
    return true;
}

bool job_end(struct store *store, int64_t id, struct status_change change, struct error *err)
{
    OWNED(job_row) struct job_row job = {0};
    if (!job_row_read(store, id, &job, err))
        return false;
    if (job.state == QUEUE_ENDED)
        return true;
    OWNED(ids) struct ids ended = {0};
    ids_add(&ended, id);
    return end_alone(store, &job, change, err) && tell_dependants(store, &ended, err);
}

bool job_end_cancelled(struct store *store, const struct job_row *job, struct error *err)
{
    return job_end(store, job->id, cancelled(job), err);
}

bool jobs_cancel(struct store *store, const struct ids *ids, enum reason code, const char *why, struct error *err)
{
    /* All are marked first, so that one which needs another is cancelled, not skipped. */
    for (size_t i = 0; i < ids->count; i++) {
        if (!db_run(store, SQL_cancel_mark,
                    ARGS(INT(id, ids->items[i]), TEXT(code, reason_name(code)), TEXT(reason, why ? why : "cancelled")),
                    err))
            return false;
    }
    for (size_t i = 0; i < ids->count; i++) {
        OWNED(job_row) struct job_row job = {0};
        if (!job_row_read(store, ids->items[i], &job, err))
            return false;
        if (!job.owner && !job_end_cancelled(store, &job, err))
            return false;
    }
    txn_wake(store, WAKE_WORK);
    OWNED(ids) struct ids builds = {0};
    OWNED_MEMORY char *list = ids_json(ids->items, ids->count);
    if (!db_ids(store, SQL_setups_abandoned, ARGS(TEXT(ids, list)), &builds, err))
        return false;
    return !builds.count || jobs_cancel(store, &builds, REASON_CANCELLED, "no job needs this set-up any more", err);
}
