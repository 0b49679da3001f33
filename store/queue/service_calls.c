#include "store/queue/service_calls.h"

#include <inttypes.h>

#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "store/connection/db.h"

/* Refusals are kept only so that a replay can repeat them. */
enum { REFUSALS_MAX = 1000, EXCERPT_BEFORE_BYTES = 20, EXCERPT_BYTES = 60 };

#define CALL_KEY(claim, call) \
    INT(job_id, (claim)->job_id), INT(attempt, (claim)->attempt), INT(sequence, (call)->facts.sequence)

/* Text where it is text, so that SQL's JSON functions read it; NULL unless it was recorded. */
static struct arg body_arg(const char *name, const struct buffer *body, bool recorded)
{
    int type = text_is_valid(buffer_text(body), body->size) ? SQLITE_TEXT : SQLITE_BLOB;
    return (struct arg){name, type, (int64_t)body->size, recorded ? buffer_text(body) : NULL};
}

static const json_t *definition_of(const struct claim *claim, const struct service_call *call)
{
    return json_object_get(json_object_get(claim->policy->json, "services"), buffer_text(&call->service));
}

static bool charge_day(struct store *store, const struct claim *claim, const struct service_call *call, int64_t day,
                       int64_t calls, int64_t tokens, struct error *err)
{
    return db_run(store, SQL_call_charge_day,
                  ARGS(INT(day, day), TEXT(service, buffer_text(&call->service)),
                       TEXT(url, json_text_at(definition_of(claim, call), "url")), INT(calls, calls),
                       INT(tokens, tokens)),
                  err);
}

/* `answer` is NULL for a call that goes out. Any other is over at once, and costs nothing. */
static bool insert(struct store *store, const struct claim *claim, const struct service_call *call,
                   const struct service_call *answer, struct error *err)
{
    const struct call_facts *facts = &call->facts;
    bool replayed = facts->news == CALL_RECALLS;
    int64_t day = store->now_ms / DAY_MS;
    return db_run(store, SQL_call_insert,
                  ARGS(CALL_KEY(claim, call), TEXT(service, buffer_text(&call->service)), INT(day, day),
                       INT(refused, answer && answer->facts.news == CALL_REFUSED), INT(replayed, replayed),
                       INT_IF(answer && answer->facts.sequence, replays, answer ? answer->facts.sequence : 0),
                       INT_IF(answer && answer->facts.status, status, answer ? answer->facts.status : 0),
                       INT(started_ms, facts->started_ms), INT_IF(answer, duration_ms, 0),
                       INT(charged_tokens, answer ? 0 : facts->charged_tokens),
                       INT(request_truncated, facts->request_truncated), TEXT(method, buffer_text(&call->method)),
                       TEXT(path, buffer_text(&call->path)), TEXT(model, buffer_text(&call->model)),
                       TEXT(problem, answer ? answer->problem.data : NULL), TEXT(digest, buffer_text(&call->digest)),
                       body_arg(":request", &call->request, replayed && facts->recorded)),
                  err) &&
           (answer || charge_day(store, claim, call, day, 1, facts->charged_tokens, err));
}

/* Makes the answer CALL_WAITS or CALL_REFUSED if this budget says so. */
static bool check_budget(struct store *store, const struct claim *claim, const struct service_call *call, bool daily,
                         struct service_call *answer, struct error *err)
{
    const json_t *definition = definition_of(claim, call);
    const char *service = buffer_text(&call->service);
    struct budget budget = daily ? budget_from_json(json_object_get(definition, "daily_budget"))
                                 : spec_budget(claim->spec, claim->policy, service);
    if (answer->facts.news == CALL_REFUSED || (budget.calls == NO_BUDGET && budget.tokens == NO_BUDGET))
        return true;
    const struct arg *of_day =
        ARGS(TEXT(service, service), INT(day, store->now_ms / DAY_MS), TEXT(url, json_text_at(definition, "url")));
    const struct arg *of_job = ARGS(TEXT(service, service), INT(job_id, claim->job_id), INT(attempt, claim->attempt));
    OWNED(cursor)
    struct cursor spend =
        db_query(store, daily ? SQL_call_day_spend : SQL_call_job_spend, daily ? of_day : of_job, err);
    if (!cursor_next(&spend))
        return false;
    int64_t tokens = cursor_int(&spend, "tokens");
    bool calls_spent = cursor_int(&spend, "calls") >= budget.calls;
    if (calls_spent || max64(tokens - cursor_int(&spend, "pending"), 0) >= budget.tokens) {
        answer->facts.news = CALL_REFUSED;
        buffer_printf(&answer->problem, "%s of %" PRId64 " %s is used up%s",
                      daily ? "the daily_budget" : "the job's budget", calls_spent ? budget.calls : budget.tokens,
                      calls_spent ? "calls" : "tokens", daily ? " until midnight UTC" : "");
    } else if (tokens >= budget.tokens) {
        answer->facts.news = CALL_WAITS;
    }
    return true;
}

static bool admit(struct store *store, const struct claim *claim, const struct service_call *call,
                  struct service_call *answer, struct error *err)
{
    int64_t refusals = 0;
    answer->facts.news = CALL_GOES;
    if (!check_budget(store, claim, call, false, answer, err) || !check_budget(store, claim, call, true, answer, err))
        return false;
    if (answer->facts.news == CALL_GOES)
        return insert(store, claim, call, NULL, err);
    if (answer->facts.news == CALL_WAITS || !call->facts.recorded)
        return true;
    return db_integer(store, SQL_call_refusals, ARGS(INT(job_id, claim->job_id), INT(attempt, claim->attempt)),
                      &refusals, err) &&
           (refusals >= REFUSALS_MAX || insert(store, claim, call, answer, err));
}

static bool end(struct store *store, const struct claim *claim, const struct service_call *call, struct error *err)
{
    const struct call_facts *facts = &call->facts;
    OWNED(cursor) struct cursor row = db_query(store, SQL_call_charged, ARGS(CALL_KEY(claim, call)), err);
    if (!cursor_next(&row))
        return !row.failed;
    int64_t day = cursor_int(&row, "day"), more_tokens = facts->charged_tokens - cursor_int(&row, "charged_tokens");
    return charge_day(store, claim, call, day, 0, more_tokens, err) &&
           db_run(store, SQL_call_end,
                  ARGS(CALL_KEY(claim, call), INT_IF(facts->status, status, facts->status),
                       INT(duration_ms, facts->duration_ms),
                       INT_IF(facts->input_tokens >= 0, input_tokens, facts->input_tokens),
                       INT_IF(facts->output_tokens >= 0, output_tokens, facts->output_tokens),
                       INT(charged_tokens, facts->charged_tokens), INT(recorded, facts->recorded),
                       INT(request_truncated, facts->request_truncated),
                       INT(response_truncated, facts->response_truncated), INT(redacted, facts->redacted),
                       TEXT(model, buffer_text(&call->model)), TEXT(problem, buffer_text(&call->problem)),
                       TEXT(digest, buffer_text(&call->digest)), body_arg(":head", &call->head, facts->recorded),
                       body_arg(":request", &call->request, facts->recorded),
                       body_arg(":response", &call->response, facts->recorded)),
                  err);
}

/* Replay. */

static bool find_answer(struct store *store, const struct claim *claim, const struct service_call *call,
                        struct service_call *answer, struct error *err)
{
    int64_t rowid = 0, replay_of = claim->spec->replay_of;
    if (!db_integer(store, SQL_replay_match,
                    ARGS(INT(job_id, claim->job_id), INT(attempt, claim->attempt), INT(replay_of, replay_of),
                         TEXT(service, buffer_text(&call->service)), TEXT(method, buffer_text(&call->method)),
                         TEXT(path, buffer_text(&call->path)), TEXT(digest, buffer_text(&call->digest))),
                    &rowid, err))
        return false;
    OWNED(cursor) struct cursor row = db_query(store, SQL_replay_answer, ARGS(INT(rowid, rowid)), err);
    bool found = cursor_next(&row), refused = found && cursor_int(&row, "refused");
    answer->facts.sequence = found ? cursor_int(&row, "sequence") : 0;
    if (!found || !(refused || cursor_int(&row, "whole"))) {
        answer->facts.news = CALL_UNKNOWN;
        buffer_printf(&answer->problem,
                      "this is a replay, and the record of job %" PRId64 " has no answer left to %s %s", replay_of,
                      buffer_text(&call->method), buffer_text(&call->path));
        return !row.failed;
    }
    answer->facts.news = refused ? CALL_REFUSED : CALL_RECORDED;
    answer->facts.status = (int)cursor_int(&row, "status");
    if (cursor_text(&row, "problem"))
        buffer_add(&answer->problem, cursor_text(&row, "problem"));
    cursor_append(&row, "head", &answer->head);
    cursor_append(&row, "response", &answer->response);
    return true;
}

static bool record(struct store *store, const struct claim *claim, const struct service_call *call,
                   struct service_call *answer, struct error *err)
{
    switch (call->facts.news) {
    case CALL_BEGINS:
        return insert(store, claim, call, NULL, err);
    case CALL_ASKS:
        return admit(store, claim, call, answer, err);
    case CALL_RECALLS:
        return find_answer(store, claim, call, answer, err) && insert(store, claim, call, answer, err);
    case CALL_ENDS:
        return end(store, claim, call, err);
    default:
        return error_set(err, "the gateway and sandbatch must be of one version");
    }
}

bool store_record_calls(struct store *store, const struct claim *claim, const struct service_call *calls, size_t count,
                        struct service_call *answer, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(service_call) struct service_call made = {0};
    if (!txn_write(store, &txn, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!record(store, claim, &calls[i], &made, err))
            return false;
    if (!txn_commit(&txn, err))
        return false;
    *answer = made;
    made = (struct service_call){0};
    return true;
}

bool store_check_replayable(struct store *store, int64_t id, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    int64_t stored = 0;
    if (!txn_read(store, &txn, err) || !db_integer(store, SQL_replay_has_record, ARGS(INT(id, id)), &stored, err))
        return false;
    if (!stored)
        return error_invalid(err, "gc has removed job %" PRId64 " with its transcript; submit its manifest again", id);
    OWNED(cursor) struct cursor row = db_query(store, SQL_replay_obstacle, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed;
    if (cursor_int(&row, "response_truncated"))
        return error_invalid(err, "the answer to its call %" PRId64 ", of service %s, was too large to record whole",
                             cursor_int(&row, "sequence"), cursor_text(&row, "service"));
    return error_invalid(err,
                         "its calls to service %s were not recorded; give the service `record: true` in the policy, "
                         "and submit the job again",
                         cursor_text(&row, "service"));
}

static void add_excerpt(struct buffer *out, const char *label, const struct buffer *text, size_t at)
{
    size_t start = at > EXCERPT_BEFORE_BYTES ? at - EXCERPT_BEFORE_BYTES : 0;
    size_t size = (size_t)min64(EXCERPT_BYTES, (int64_t)(text->size - start));
    buffer_printf(out, "%s `", label);
    text_append_valid(out, buffer_text(text) + start, size);
    buffer_add(out, "`");
}

static void describe_other_request(const struct cursor *row, struct buffer *out)
{
    OWNED(buffer) struct buffer old = {0};
    OWNED(buffer) struct buffer new = {0};
    cursor_append(row, "old_request", &old);
    cursor_append(row, "request", &new);
    size_t at = 0;
    while (at < old.size && at < new.size &&old.data[at] == new.data[at])
        at++;
    if (!old.size || (at == old.size && at == new.size)) {
        buffer_add(out, "the request differs in its query, or in a part that was not recorded");
        return;
    }
    buffer_printf(out, "the request differs at byte %zu", at + 1);
    add_excerpt(out, ": it was", &old, at);
    add_excerpt(out, ", and is now", &new, at);
}

static void name_call(const struct cursor *row, const char *which, struct buffer *out)
{
    buffer_printf(out, "%s %" PRId64 " (%s %s %s): ", which, cursor_int(row, "sequence"), cursor_text(row, "service"),
                  cursor_text(row, "method"), cursor_text(row, "path"));
}

bool store_replay_departure(struct store *store, int64_t id, struct buffer *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err))
        return false;
    OWNED(cursor) struct cursor made = db_query(store, SQL_replay_departure, ARGS(INT(id, id)), err);
    if (cursor_next(&made)) {
        name_call(&made, "call", out);
        if (!cursor_int(&made, "old_sequence"))
            buffer_add(out, "the record has no such call");
        else if (!cursor_int(&made, "same"))
            describe_other_request(&made, out);
        else
            buffer_add(out, "a guardrail has redacted the recorded answer");
        return true;
    }
    OWNED(cursor) struct cursor left = db_query(store, SQL_replay_left_over, ARGS(INT(id, id)), err);
    if (cursor_next(&left)) {
        name_call(&left, "recorded call", out);
        buffer_add(out, "the run did not make it");
    }
    return !made.failed && !left.failed;
}
