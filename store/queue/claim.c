/* Takes the next job for a worker. Each token's ready jobs form a line, ordered by rank, and so do the operator's. The
 * lines take turns. A worker first looks without the write lock, so that idle workers do not hold up writers. */
#include <stdlib.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "store/queue/queue.h"
#include "store/queue/state.h"
#include "store/queue/stored_job.h"
#include "store/queue/transitions.h"

/* Up to this many focused jobs are looked up one by one. More are found by walking the line. */
enum { FOCUS_LOOKUP_MAX = 64 };

bool store_focus(struct store *store, const struct ids *ids, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED_MEMORY char *list = ids_json(ids->items, ids->count);
    bool ok = txn_read(store, &txn, err) && db_ids(store, SQL_with_needs, ARGS(TEXT(ids, list)), &store->focus, err);
    ids_sort(&store->focus);
    return ok;
}

void store_unfocus(struct store *store, int64_t id)
{
    LOCKED(&store->mutex);
    size_t kept = 0;
    for (size_t i = 0; i < store->focus.count; i++) {
        if (store->focus.items[i] != id)
            store->focus.items[kept++] = store->focus.items[i];
    }
    store->focus.count = kept;
}

bool store_next_retry_ms(struct store *store, bool focused, int64_t *due_ms, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_back_offs, NULL, err);
    *due_ms = NEVER_MS;
    while (*due_ms == NEVER_MS && cursor_next(&row)) {
        if (!focused || ids_contain(&store->focus, cursor_int(&row, "id")))
            *due_ms = cursor_int(&row, "due_ms");
    }
    return !row.failed;
}

static bool fits(const struct claim_request *request, int64_t memory_bytes, int64_t cpu_millis)
{
    return request->idle || request->sandbox || (!memory_bytes && !cpu_millis) ||
           (memory_bytes <= request->memory_bytes && cpu_millis <= request->cpu_millis);
}

/* Sets *found if this token has a job in line, and *id if the first one fits. */
static bool first_of_token(struct store *store, const struct claim_request *request, const char *token, bool *found,
                           int64_t *id, struct error *err)
{
    bool lookup = request->focused && store->focus.count <= FOCUS_LOOKUP_MAX;
    OWNED_MEMORY char *list = lookup ? ids_json(store->focus.items, store->focus.count) : NULL;
    OWNED(cursor)
    struct cursor row = db_query(store, lookup ? SQL_line_among : SQL_line,
                                 ARGS(INT(sandbox, request->sandbox), TEXT(token, token), TEXT(ids, list)), err);
    while (!*found && cursor_next(&row))
        *found = !request->focused || ids_contain(&store->focus, cursor_int(&row, "id"));
    if (*found && fits(request, cursor_int(&row, "memory_bytes"), cursor_int(&row, "cpu_millis")))
        *id = cursor_int(&row, "id");
    return !row.failed;
}

/* Sets *id to the first job in line if it fits, and else to 0. */
static bool first_in_line(struct store *store, const struct claim_request *request, int64_t *id, struct error *err)
{
    OWNED(cursor) struct cursor line = db_query(store, SQL_lines, NULL, err);
    *id = 0;
    for (bool found = false; !found && cursor_next(&line);) {
        if (!first_of_token(store, request, cursor_text(&line, "token"), &found, id, err))
            return false;
    }
    return !line.failed;
}

static bool worth_locking(struct store *store, const struct claim_request *request, bool *worth, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    int64_t id, due_ms = NEVER_MS;
    if (!txn_read(store, &txn, err) || !first_in_line(store, request, &id, err) ||
        (!id && !store_next_retry_ms(store, false, &due_ms, err)))
        return false;
    *worth = id || due_ms <= store->now_ms;
    return true;
}

static bool end_back_offs(struct store *store, struct error *err)
{
    OWNED(ids) struct ids due = {0};
    if (!db_ids(store, SQL_back_offs_over, ARGS(INT(now_ms, store->now_ms)), &due, err))
        return false;
    for (size_t i = 0; i < due.count; i++) {
        if (!job_advance(store, due.items[i], err))
            return false;
    }
    return true;
}

static bool mark_claimed(struct store *store, const struct job_row *job, const struct claim *claim, struct error *err)
{
    const struct move move = {claim->kind == CLAIM_GATHER ? QUEUE_GATHERING : QUEUE_RUNNING, .owner = claim->owner};
    if (!db_run(store, SQL_line_served, ARGS(INT(id, job->id)), err) || !job_move(store, job, move, err))
        return false;
    if (claim->kind == CLAIM_GATHER)
        return true;
    if (claim->spec->state && !db_run(store, SQL_state_see_latest, ARGS(INT(id, job->id)), err))
        return false;
    return db_run(store, SQL_attempt_start,
                  ARGS(INT(id, job->id), INT(attempt, claim->attempt), INT(now_ms, store->now_ms)), err) &&
           job_note(store, job->id, claim->attempt, status_name(STATUS_RUNNING), NULL, err);
}

static enum claim_kind claim_kind_for(const struct job_row *job)
{
    if (job->ungathered)
        return CLAIM_GATHER;
    return job->sandbox ? CLAIM_STEP : CLAIM_RUN;
}

/* A job whose stored form cannot be read is ended and leaves *out alone, so that it does not block the line. */
static bool take(struct store *store, int64_t id, const char *owner, struct claim **out, struct error *err)
{
    OWNED(job_row) struct job_row job = {0};
    OWNED(stored_job) struct stored_job stored = {0};
    int64_t max_running = 0;
    if (!job_row_read(store, id, &job, err) ||
        !db_integer(store, SQL_max_running, ARGS(INT(id, id)), &max_running, err))
        return false;
    if (!stored_job_read(store, id, &stored, err)) {
        if (!stored.id) /* the query failed, which says nothing about the job */
            return false;
        OWNED_MEMORY char *reason = xasprintf("the stored job cannot be read: %s", err->message);
        return job_end(store, id, (struct status_change){STATUS_ERROR, reason_name(REASON_INTERNAL), reason}, err);
    }
    OWNED(claim) struct claim *claim = xcalloc(1, sizeof(*claim));
    *claim = (struct claim){
        .kind = claim_kind_for(&job),
        .job_id = id,
        .attempt = job.ungathered ? 0 : job.attempts + 1,
        .reuse = stored.reuse,
        .has_quota = max_running != 0,
        .spec = TAKE(stored.spec),
        .policy = TAKE(stored.policy),
        .pack = stored.pack,
        .owner = xstrdup(owner),
    };
    if (!mark_claimed(store, &job, claim, err))
        return false;
    *out = TAKE(claim);
    return true;
}

/* The next job in line may fit a worker that this one did not. */
static bool wake_others(struct store *store, struct error *err)
{
    int64_t next = 0;
    if (!db_integer(store, SQL_any_ready, NULL, &next, err))
        return false;
    if (next)
        txn_wake(store, WAKE_WORK);
    return true;
}

bool store_claim(struct store *store, const struct claim_request *request, struct claim **out, struct error *err)
{
    *out = NULL;
    bool worth;
    if (!worth_locking(store, request, &worth, err))
        return false;
    if (!worth)
        return true;

    OWNED(txn) struct txn txn = {0};
    OWNED(claim) struct claim *claim = NULL;
    if (!txn_write(store, &txn, err) || !end_back_offs(store, err))
        return false;
    while (!claim) {
        int64_t id;
        if (!first_in_line(store, request, &id, err))
            return false;
        if (!id)
            return txn_commit(&txn, err);
        if (!take(store, id, request->owner, &claim, err))
            return false;
    }
    if (!wake_others(store, err) || !txn_commit(&txn, err))
        return false;
    *out = TAKE(claim);
    return true;
}

bool store_open_pack(struct store *store, struct claim *claim, struct error *err)
{
    if (!store_job_pack(store, claim->job_id, &claim->stash, &claim->pack, err))
        return false;
    if (claim->kind == CLAIM_GATHER || !claim->spec->state)
        return true;
    return state_add_to_pack(store, claim->job_id, &claim->stash, &claim->pack, err);
}

void claim_free(struct claim *claim)
{
    if (!claim)
        return;
    spec_cleanup(&claim->spec);
    policy_cleanup(&claim->policy);
    stash_cleanup(&claim->stash);
    free(claim->owner);
    free(claim);
}
