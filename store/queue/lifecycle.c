#include "store/queue/lifecycle.h"

#include <inttypes.h>
#include <stdlib.h>

#define TO(state) (1U << QUEUE_##state)

/* Every state of a job, what users see of it, and the states that may follow. The usual way is from top to bottom. A
 * job with url or from inputs is claimed twice: to gather them, and then to run. A job that waits can end at any time,
 * because it is cancelled, rejected or skipped, or its result is in the cache. */
static const struct {
    const char *name;
    enum status status;
    enum reason reason_code;
    const char *reason;
    unsigned next;
} states[] = {
    /* It is being written. No other transaction sees this state. */
    [QUEUE_NEW] = {"new", STATUS_QUEUED, REASON_NONE, NULL, TO(HELD) | TO(NEEDS) | TO(OVERLAP) | TO(READY) | TO(ENDED)},

    /* It is unapproved. A reviewer approves the inputs too, so a job is not held until those are gathered. */
    [QUEUE_HELD] = {"held", STATUS_HELD, REASON_AWAITING_APPROVAL,
                    "its policy asks for approval; review it with `sandbatch show`, then `approve` or `reject` it",
                    TO(HELD) | TO(NEEDS) | TO(OVERLAP) | TO(READY) | TO(ENDED)},

    /* Some of its needs are unmet. */
    [QUEUE_NEEDS] = {"needs", STATUS_QUEUED, REASON_WAITING_FOR_NEEDS, "waiting for the jobs that it needs",
                     TO(NEEDS) | TO(OVERLAP) | TO(READY) | TO(ENDED)},

    /* An earlier firing of its schedule has an unfinished job. */
    [QUEUE_OVERLAP] = {"overlap", STATUS_QUEUED, REASON_WAITING_FOR_OVERLAP,
                       "waiting for the schedule's earlier run to finish", TO(OVERLAP) | TO(READY) | TO(ENDED)},

    /* An attempt ended badly, and the next is due at due_ms. */
    [QUEUE_BACKOFF] = {"backoff", STATUS_QUEUED, REASON_WAITING_TO_RETRY, NULL, TO(OVERLAP) | TO(READY) | TO(ENDED)},

    /* A worker may claim it. claim.c passes over it while another job runs with the same `state` folder. */
    [QUEUE_READY] = {"ready", STATUS_QUEUED, REASON_WAITING_FOR_WORKER,
                     "waiting for a worker (`sandbatch work`) with room for it",
                     TO(READY) | TO(GATHERING) | TO(RUNNING) | TO(ENDED)},

    /* In these two it has an owner. Only that worker moves it on, or whoever finds that worker dead. */
    [QUEUE_GATHERING] = {"gathering", STATUS_QUEUED, REASON_WAITING_FOR_WORKER,
                         "a worker is gathering its url and from inputs",
                         TO(HELD) | TO(OVERLAP) | TO(BACKOFF) | TO(READY) | TO(ENDED)},
    [QUEUE_RUNNING] = {"running", STATUS_RUNNING, REASON_NONE, NULL, TO(OVERLAP) | TO(BACKOFF) | TO(READY) | TO(ENDED)},

    /* It has a final status, and never changes again. */
    [QUEUE_ENDED] = {.name = "ended"},
};

const char *queue_state_name(enum queue_state state)
{
    return states[state].name;
}

static enum queue_state queue_state_named(const char *name)
{
    enum queue_state state = QUEUE_NEW;
    while (state < QUEUE_ENDED && !same_text(states[state].name, name))
        state++;
    return state;
}

struct status_change queue_state_status(enum queue_state state)
{
    return (struct status_change){states[state].status, reason_name(states[state].reason_code), states[state].reason};
}

bool move_check(const struct job_row *job, enum queue_state to, struct error *err)
{
    if (states[job->state].next & 1U << to)
        return true;
    return error_set(err, "the queue cannot move job %" PRId64 " from %s to %s; this is a bug in sandbatch", job->id,
                     states[job->state].name, states[to].name);
}

bool job_move(struct store *store, const struct job_row *job, struct move move, struct error *err)
{
    if (!move_check(job, move.to, err))
        return false;
    struct status_change shown = move.to == QUEUE_ENDED ? move.ending : queue_state_status(move.to);
    if (move.to == QUEUE_READY || move.to == QUEUE_BACKOFF)
        txn_wake(store, WAKE_WORK);
    return db_run(store, SQL_job_move,
                  ARGS(INT(id, job->id), TEXT(queue_state, states[move.to].name),
                       TEXT(status, status_name(shown.status)), TEXT(reason_code, shown.reason_code),
                       TEXT(reason, move.reason ? move.reason : shown.reason), TEXT(owner, move.owner),
                       INT_IF(move.to == QUEUE_BACKOFF, due_ms, move.due_ms),
                       INT_IF(move.to == QUEUE_ENDED, finished_ms, store->now_ms)),
                  err);
}

bool no_such_job(int64_t id, struct error *err)
{
    return error_as(err, CODE_NOT_FOUND, "there is no job %" PRId64 "; `sandbatch ls` lists the ids", id);
}

bool job_row_read(struct store *store, int64_t id, struct job_row *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_job_row, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed && no_such_job(id, err);
    *out = (struct job_row){
        .id = id,
        .name = xstrdup(cursor_text(&row, "name")),
        .scope = xstrdup(cursor_text(&row, "scope")),
        .state = queue_state_named(cursor_text(&row, "queue_state")),
        .reason_code = xstrdup(cursor_text(&row, "reason_code")),
        .attempts = cursor_int(&row, "attempts"),
        .owner = xstrdup(cursor_text(&row, "owner")),
        .unmet = cursor_int(&row, "unmet"),
        .run_when = xstrdup(cursor_text(&row, "run_when")),
        .ungathered = cursor_int(&row, "ungathered"),
        .unapproved = cursor_int(&row, "unapproved"),
        .has_pack = cursor_int(&row, "has_pack"),
        .uses_cache = cursor_int(&row, "uses_cache"),
        .uses_gateway = cursor_int(&row, "uses_gateway"),
        .retries = {cursor_int(&row, "retries_max"), cursor_int(&row, "backoff_ms"),
                    (unsigned)cursor_int(&row, "retries_on")},
        .retried = cursor_int(&row, "retried"),
        .free_attempts = cursor_int(&row, "rerun"),
        .cancel_code = xstrdup(cursor_text(&row, "cancel_code")),
        .cancel_reason = xstrdup(cursor_text(&row, "cancel_reason")),
        .sandbox = cursor_int(&row, "sandbox_id"),
        .schedule = xstrdup(cursor_text(&row, "schedule")),
        .scheduled_ms = cursor_int(&row, "scheduled_ms"),
    };
    if (!status_parse(cursor_text(&row, "status"), &out->status))
        return error_set(err, "job %" PRId64 " has an unknown status", id);
    return true;
}

void job_row_cleanup(struct job_row *job)
{
    free(job->name);
    free(job->scope);
    free(job->reason_code);
    free(job->owner);
    free(job->run_when);
    free(job->cancel_code);
    free(job->cancel_reason);
    free(job->schedule);
    *job = (struct job_row){0};
}

bool job_note(struct store *store, int64_t id, int64_t attempt, const char *kind, const char *detail, struct error *err)
{
    txn_wake(store, WAKE_RESULT);
    return db_run(
        store, SQL_event_insert,
        ARGS(INT(job_id, id), INT(attempt, attempt), INT(at_ms, store->now_ms), TEXT(kind, kind), TEXT(detail, detail)),
        err);
}
