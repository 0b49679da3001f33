#include "store/queue/sandboxes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/base/units.h"
#include "store/queue/enqueue.h"

const char *kept_state_name(enum kept_state state)
{
    static const char *const names[] = {"open", "closing", "closed"};
    return names[state];
}

void kept_sandbox_cleanup(struct kept_sandbox *sandbox)
{
    free(sandbox->owner);
    free(sandbox->scope);
    free(sandbox->reason);
    spec_cleanup(&sandbox->spec);
    policy_cleanup(&sandbox->policy);
    *sandbox = (struct kept_sandbox){0};
}

bool store_sandbox_open(struct store *store, const struct kept_request *request, int64_t *id, struct error *err)
{
    OWNED_MEMORY char *spec = spec_text(request->spec);
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err) ||
        !db_run(store, SQL_sandbox_insert,
                ARGS(TEXT(owner, request->owner), TEXT(scope, request->scope ? request->scope : ""),
                     INT(idle_ms, request->idle_ms), INT(now_ms, store->now_ms), TEXT(spec, spec),
                     TEXT(policy, request->policy->text)),
                err))
        return false;
    *id = sqlite3_last_insert_rowid(store->db);
    txn_wake(store, WAKE_WORK);
    return txn_commit(&txn, err);
}

bool no_such_sandbox(int64_t id, struct error *err)
{
    return error_as(err, CODE_NOT_FOUND, "there is no kept sandbox %" PRId64 "; `sandbatch sandbox ls` lists them", id);
}

/* Leaves out the spec and the policy unless `whole`. */
static bool read_sandbox(struct store *store, int64_t id, bool whole, struct kept_sandbox *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_sandbox_get, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed && no_such_sandbox(id, err);
    *out = (struct kept_sandbox){
        .id = id,
        .owner = xstrdup(cursor_text(&row, "owner")),
        .scope = xstrdup(cursor_text(&row, "scope")),
        .reason = xstrdup(cursor_text(&row, "reason")),
        .idle_ms = cursor_int(&row, "idle_ms"),
        .opened_ms = cursor_int(&row, "opened_ms"),
        .used_ms = cursor_int(&row, "used_ms"),
    };
    while (out->state < KEPT_CLOSED && !same_text(kept_state_name(out->state), cursor_text(&row, "state")))
        out->state++;
    return !whole || ((out->spec = spec_restore(cursor_text(&row, "spec"), err)) &&
                      (out->policy = policy_restore(cursor_text(&row, "policy"), err)));
}

bool store_sandbox_get(struct store *store, int64_t id, struct kept_sandbox *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    return txn_read(store, &txn, err) && read_sandbox(store, id, true, out, err);
}

bool store_sandbox_list(struct store *store, const char *scope, bool closed_too, struct ids *out, struct error *err)
{
    return db_read_ids(store, SQL_sandbox_list, ARGS(TEXT(scope, scope), INT(closed_too, closed_too)), out, err);
}

bool store_sandbox_use(struct store *store, int64_t id, const char *scope, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(kept_sandbox) struct kept_sandbox sandbox = {0};
    if (!txn_write(store, &txn, err) || !read_sandbox(store, id, false, &sandbox, err))
        return false;
    if (!same_text(sandbox.scope, scope))
        return no_such_sandbox(id, err);
    if (sandbox.state != KEPT_OPEN)
        return error_invalid(err, "sandbox %" PRId64 " is closed (%s); open a new one", id, sandbox.reason);
    return db_run(store, SQL_sandbox_touch, ARGS(INT(id, id), INT(now_ms, store->now_ms)), err) &&
           txn_commit(&txn, err);
}

static bool end_steps(struct store *store, int64_t id, const char *why, struct error *err)
{
    OWNED(ids) struct ids steps = {0};
    OWNED_MEMORY char *reason = xasprintf("sandbox %" PRId64 " was closed: %s", id, why);
    txn_wake(store, WAKE_RESULT);
    return db_ids(store, SQL_sandbox_steps, ARGS(INT(id, id)), &steps, err) &&
           jobs_cancel(store, &steps, REASON_SANDBOX_CLOSED, reason, err);
}

bool store_sandbox_request_close(struct store *store, int64_t id, const char *why, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(kept_sandbox) struct kept_sandbox sandbox = {0};
    return txn_write(store, &txn, err) && read_sandbox(store, id, false, &sandbox, err) &&
           db_run(store, SQL_sandbox_closing, ARGS(INT(id, id), TEXT(reason, why)), err) &&
           end_steps(store, id, why, err) && txn_commit(&txn, err);
}

bool store_sandbox_expire(struct store *store, int64_t id, int64_t *due_ms, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(kept_sandbox) struct kept_sandbox sandbox = {0};
    int64_t step = 0;
    if (!txn_write(store, &txn, err) || !read_sandbox(store, id, false, &sandbox, err) ||
        !db_integer(store, SQL_sandbox_steps, ARGS(INT(id, id)), &step, err))
        return false;
    *due_ms = sandbox.state == KEPT_OPEN ? (step ? store->now_ms : sandbox.used_ms) + sandbox.idle_ms : 0;
    if (!*due_ms || step || *due_ms > store->now_ms)
        return true;
    *due_ms = 0;
    OWNED_MEMORY char *why = xasprintf("it was idle for %s", duration_text(sandbox.idle_ms).text);
    return store_sandbox_request_close(store, id, why, err) && txn_commit(&txn, err);
}

bool store_sandbox_closed(struct store *store, int64_t id, const char *why, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    return txn_write(store, &txn, err) &&
           db_run(store, SQL_sandbox_closed, ARGS(INT(id, id), TEXT(reason, why), INT(now_ms, store->now_ms)), err) &&
           end_steps(store, id, why, err) && txn_commit(&txn, err);
}
