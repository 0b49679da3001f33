/* Takes the next job in line. */
#include <stdlib.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "store/queue/enqueue.h"
#include "store/queue/queue.h"
#include "store/queue/state.h"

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
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err))
        return false;
    OWNED(cursor) struct cursor row = db_query(store, SQL_back_offs, NULL, err);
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

static bool mark_claimed(struct store *store, const struct claim *claim, int64_t queued_ms, struct error *err)
{
    int64_t id = claim->job_id;
    if (!db_run(store, SQL_line_served, ARGS(INT(id, id)), err))
        return false;
    if (!claim->attempt)
        return db_run(store, SQL_claim_to_gather, ARGS(INT(id, id), TEXT(owner, claim->owner)), err);
    return db_run(store, SQL_claim_to_run, ARGS(INT(id, id), TEXT(owner, claim->owner), INT(attempt, claim->attempt)),
                  err) &&
           db_run(
               store, SQL_attempt_start,
               ARGS(INT(id, id), INT(attempt, claim->attempt), INT(now_ms, store->now_ms), INT(queued_ms, queued_ms)),
               err) &&
           (!claim->spec->state || db_run(store, SQL_state_see_latest, ARGS(INT(id, id)), err)) &&
           job_note(store, id, claim->attempt, status_name(STATUS_RUNNING), NULL, err);
}

/* A job whose stored form cannot be read is ended and leaves *out alone, so that it does not block the line. */
static bool take(struct store *store, int64_t id, const char *owner, struct claim **out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_claim_source, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return false;
    OWNED(claim) struct claim *claim = xcalloc(1, sizeof(*claim));
    claim->job_id = id;
    claim->owner = xstrdup(owner);
    claim->attempt = cursor_int(&row, "ungathered") ? 0 : cursor_int(&row, "attempts") + 1;
    claim->group = cursor_int(&row, "group_id");
    claim->has_quota = cursor_int(&row, "max_running") != 0;
    claim->pack = cursor_pack(&row);
    const char *policy = cursor_text(&row, "policy");
    if (stored_text_check(cursor_text(&row, "spec"), cursor_text(&row, "spec_sha256"), "spec", err) &&
        stored_text_check(policy, cursor_text(&row, "policy_sha256"), "policy", err))
        claim->spec = spec_restore(cursor_text(&row, "spec"), err);
    claim->policy = claim->spec ? policy_restore(policy ? policy : "", err) : NULL;
    int64_t queued_ms = cursor_int(&row, "queued_ms");
    cursor_cleanup(&row);

    if (!claim->policy) {
        OWNED_MEMORY char *reason = xasprintf("the stored job cannot be read: %s", err->message);
        return job_end(store, id, (struct status_change){STATUS_ERROR, reason_name(REASON_INTERNAL), reason}, err);
    }
    if (!mark_claimed(store, claim, queued_ms, err))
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
        txn_ring(store, BELL_WORK);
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
    int64_t id;
    do {
        if (!first_in_line(store, request, &id, err) || (id && !take(store, id, request->owner, &claim, err)))
            return false;
    } while (id && !claim);
    if ((claim && !wake_others(store, err)) || !txn_commit(&txn, err))
        return false;
    *out = TAKE(claim);
    return true;
}

bool store_open_pack(struct store *store, struct claim *claim, struct error *err)
{
    return store_job_pack(store, claim->job_id, &claim->stash, &claim->pack, err) &&
           (!claim->spec->state || !claim->attempt ||
            state_add_to_pack(store, claim->job_id, &claim->stash, &claim->pack, err));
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
