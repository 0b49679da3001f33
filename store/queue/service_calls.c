#include "store/queue/service_calls.h"

#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "store/connection/db.h"

/* Refusals are kept only so that a replay can repeat them. */
enum { REFUSALS_MAX = 1000 };

#define CALL_KEY(claim, call) \
    INT(job_id, (claim)->job_id), INT(attempt, (claim)->attempt), INT(sequence, (call)->facts.sequence)

/* The attempt whose calls are being stored. */
struct recording {
    struct store *store;
    const struct claim *claim;
    struct call_cache *cache;
    const char *departure; /* in a replay: how the call that asks differs from the record, or NULL */
};

void call_cache_cleanup(struct call_cache *cache)
{
    json_decref(TAKE(cache->spent));
    replay_free(TAKE(cache->replay));
}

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

static struct budget spent_by_job(const struct call_cache *cache, const char *service)
{
    struct budget spent;
    for (enum budget_unit unit = 0; unit < BUDGET_UNITS; unit++)
        spent.amounts[unit] = json_integer_value(json_array_get(json_object_get(cache->spent, service), unit));
    return spent;
}

static void add_spent(struct call_cache *cache, const char *service, struct budget more)
{
    struct budget before = spent_by_job(cache, service);
    json_t *amounts = json_array();
    for (enum budget_unit unit = 0; unit < BUDGET_UNITS; unit++)
        json_array_append_new(amounts, json_integer(before.amounts[unit] + more.amounts[unit]));
    json_object_set_new(cache->spent, service, amounts);
}

static struct budget spent_in_row(const struct cursor *row)
{
    return (struct budget){{cursor_int(row, "calls"), cursor_int(row, "tokens"), cursor_int(row, "nanousd")}};
}

static bool load_spent(const struct recording *recording, struct error *err)
{
    recording->cache->spent = json_object();
    OWNED(cursor)
    struct cursor row =
        db_query(recording->store, SQL_call_job_spend, ARGS(INT(job_id, recording->claim->job_id)), err);
    while (cursor_next(&row))
        add_spent(recording->cache, cursor_text(&row, "service"), spent_in_row(&row));
    return !row.failed;
}

/* Adds to what the job and the day have spent. */
static bool charge(const struct recording *recording, const struct service_call *call, int64_t day, struct budget more,
                   struct error *err)
{
    add_spent(recording->cache, buffer_text(&call->service), more);
    return db_run(recording->store, SQL_call_charge_day,
                  ARGS(INT(day, day), TEXT(service, buffer_text(&call->service)),
                       TEXT(url, json_text_at(definition_of(recording->claim, call), "url")),
                       INT(calls, more.amounts[BUDGET_CALLS]), INT(tokens, more.amounts[BUDGET_TOKENS]),
                       INT_IF(call->facts.is_priced, nanousd, more.amounts[BUDGET_NANOUSD])),
                  err);
}

/* `answer` is NULL for a call that goes out. Any other is over at once, and costs nothing. */
static bool insert(const struct recording *recording, const struct service_call *call,
                   const struct service_call *answer, struct error *err)
{
    const struct call_facts *facts = &call->facts;
    bool replayed = facts->news == CALL_RECALLS;
    int64_t day = recording->store->now_ms / DAY_MS;
    return db_run(recording->store, SQL_call_insert,
                  ARGS(CALL_KEY(recording->claim, call), TEXT(service, buffer_text(&call->service)), INT(day, day),
                       INT(refused, answer && answer->facts.news == CALL_REFUSED), INT(replayed, replayed),
                       INT_IF(answer && answer->facts.sequence, replays, answer ? answer->facts.sequence : 0),
                       INT_IF(answer && answer->facts.status, status, answer ? answer->facts.status : 0),
                       INT(started_ms, facts->started_ms), INT_IF(answer, duration_ms, 0),
                       INT(charged_tokens, answer ? 0 : facts->charged_tokens),
                       INT_IF(!answer && facts->is_priced, charged_nanousd, facts->charged_nanousd),
                       INT(request_truncated, facts->request_truncated), TEXT(method, buffer_text(&call->method)),
                       TEXT(path, buffer_text(&call->path)), TEXT(model, buffer_text(&call->model)),
                       TEXT(problem, answer ? answer->problem.data : NULL), TEXT(digest, buffer_text(&call->digest)),
                       TEXT(departure, recording->departure),
                       body_arg(":request", &call->request, replayed && facts->recorded)),
                  err) &&
           (answer ||
            charge(recording, call, day, (struct budget){{1, facts->charged_tokens, facts->charged_nanousd}}, err));
}

/* Makes the answer CALL_WAITS or CALL_REFUSED if this budget says so. */
static bool check_budget(const struct recording *recording, const struct service_call *call, bool daily,
                         struct service_call *answer, struct error *err)
{
    const json_t *definition = definition_of(recording->claim, call);
    const char *service = buffer_text(&call->service);
    struct budget budget = daily ? budget_from_json(json_object_get(definition, "daily_budget"))
                                 : spec_budget(recording->claim->spec, recording->claim->policy, service);
    if (answer->facts.news == CALL_REFUSED || !budget_is_set(budget))
        return true;
    const struct arg *of_day = ARGS(TEXT(service, service), INT(day, recording->store->now_ms / DAY_MS),
                                    TEXT(url, json_text_at(definition, "url")));
    const struct arg *of_job =
        ARGS(TEXT(service, service), INT(job_id, recording->claim->job_id), INT(attempt, recording->claim->attempt));
    OWNED(cursor)
    struct cursor spend =
        db_query(recording->store, daily ? SQL_call_day_spend : SQL_call_job_pending, daily ? of_day : of_job, err);
    if (!cursor_next(&spend))
        return false;
    struct budget spent = daily ? spent_in_row(&spend) : spent_by_job(recording->cache, service);
    struct budget pending = {{0, cursor_int(&spend, "pending_tokens"), cursor_int(&spend, "pending_nanousd")}};
    for (enum budget_unit unit = 0; unit < BUDGET_UNITS && answer->facts.news != CALL_REFUSED; unit++) {
        if (spent.amounts[unit] < budget.amounts[unit])
            continue;
        bool used_up = max64(spent.amounts[unit] - pending.amounts[unit], 0) >= budget.amounts[unit];
        answer->facts.news = used_up ? CALL_REFUSED : CALL_WAITS;
        buffer_resize(&answer->problem, 0);
        buffer_printf(&answer->problem, "%s of %s", daily ? "the daily_budget" : "the job's budget",
                      budget_text(budget, unit).text);
        if (used_up)
            buffer_add(&answer->problem, daily ? " is used up until midnight UTC" : " is used up");
    }
    return true;
}

static bool admit(const struct recording *recording, const struct service_call *call, struct service_call *answer,
                  struct error *err)
{
    answer->facts.news = CALL_GOES;
    if (!check_budget(recording, call, false, answer, err) || !check_budget(recording, call, true, answer, err))
        return false;
    if (answer->facts.news == CALL_GOES)
        return insert(recording, call, NULL, err);
    if (answer->facts.news == CALL_WAITS || !call->facts.recorded)
        return true;
    recording->cache->refusals++;
    return recording->cache->refusals > REFUSALS_MAX || insert(recording, call, answer, err);
}

static void deduct(int64_t *amount, int64_t charged)
{
    if (*amount > 0)
        *amount = max64(*amount - charged, 0);
}

/* Leaves of a run's or a batch's usage only what no job has been charged for yet. */
static bool deduct_charged(struct store *store, const char *work_id, struct call_facts *facts, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_call_work_charged, ARGS(TEXT(work_id, work_id)), err);
    if (!cursor_next(&row))
        return false;
    deduct(&facts->input_tokens, cursor_int(&row, "input_tokens"));
    deduct(&facts->cached_input_tokens, cursor_int(&row, "cached_input_tokens"));
    deduct(&facts->cache_write_tokens, cursor_int(&row, "cache_write_tokens"));
    deduct(&facts->output_tokens, cursor_int(&row, "output_tokens"));
    deduct(&facts->charged_tokens, cursor_int(&row, "charged_tokens"));
    deduct(&facts->charged_nanousd, cursor_int(&row, "charged_nanousd"));
    return true;
}

static bool end(const struct recording *recording, const struct service_call *call, struct error *err)
{
    struct call_facts settled = call->facts;
    const char *url = json_text_at(definition_of(recording->claim, call), "url");
    OWNED_MEMORY char *work_id = call->work_id.size ? xasprintf("%s %s", url, call->work_id.data) : NULL;
    if (work_id && !deduct_charged(recording->store, work_id, &settled, err))
        return false;
    const struct call_facts *facts = &settled;
    OWNED(cursor)
    struct cursor row = db_query(recording->store, SQL_call_charged, ARGS(CALL_KEY(recording->claim, call)), err);
    if (!cursor_next(&row))
        return !row.failed;
    struct budget more = {{0, facts->charged_tokens - cursor_int(&row, "charged_tokens"),
                           facts->charged_nanousd - cursor_int(&row, "charged_nanousd")}};
    return charge(recording, call, cursor_int(&row, "day"), more, err) &&
           db_run(recording->store, SQL_call_end,
                  ARGS(CALL_KEY(recording->claim, call), INT_IF(facts->status, status, facts->status),
                       INT(duration_ms, facts->duration_ms),
                       INT_IF(facts->input_tokens >= 0, input_tokens, facts->input_tokens),
                       INT_IF(facts->output_tokens >= 0, output_tokens, facts->output_tokens),
                       INT_IF(facts->input_tokens >= 0, cached_input_tokens, facts->cached_input_tokens),
                       INT_IF(facts->input_tokens >= 0, cache_write_tokens, facts->cache_write_tokens),
                       INT_IF(facts->is_priced, charged_nanousd, facts->charged_nanousd),
                       INT(charged_tokens, facts->charged_tokens), TEXT(work_id, work_id),
                       INT(recorded, facts->recorded), INT(request_truncated, facts->request_truncated),
                       INT(response_truncated, facts->response_truncated), INT(redacted, facts->redacted),
                       TEXT(model, buffer_text(&call->model)), TEXT(problem, buffer_text(&call->problem)),
                       TEXT(digest, buffer_text(&call->digest)), body_arg(":head", &call->head, facts->recorded),
                       body_arg(":request", &call->request, facts->recorded),
                       body_arg(":response", &call->response, facts->recorded)),
                  err);
}

static bool record(const struct recording *recording, const struct service_call *call, struct service_call *answer,
                   struct error *err)
{
    switch (call->facts.news) {
    case CALL_BEGINS:
        return insert(recording, call, NULL, err);
    case CALL_ASKS:
        return admit(recording, call, answer, err);
    case CALL_RECALLS:
        return insert(recording, call, answer, err);
    case CALL_ENDS:
        return end(recording, call, err);
    default:
        return error_set(err, "the gateway and sandbatch must be of one version");
    }
}

static bool record_all(const struct recording *recording, const struct service_call *calls, size_t count,
                       struct service_call *answer, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(recording->store, &txn, err))
        return false;
    if (!recording->cache->spent && !load_spent(recording, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!record(recording, &calls[i], answer, err))
            return false;
    return txn_commit(&txn, err);
}

bool store_record_calls(struct store *store, const struct claim *claim, struct call_cache *cache,
                        const struct service_call *calls, size_t count, struct service_call *answer, struct error *err)
{
    OWNED(service_call) struct service_call made = {0};
    OWNED(buffer) struct buffer departure = {0};
    /* Comparing requests can take a while, so it is done before the store is locked. */
    for (const struct service_call *call = calls; call < calls + count; call++)
        if (call->facts.news == CALL_RECALLS && !replay_find_answer(store, cache->replay, call, &made, &departure, err))
            return false;
    const struct recording recording = {store, claim, cache, departure.size ? departure.data : NULL};
    if (!record_all(&recording, calls, count, &made, err)) {
        json_decref(TAKE(cache->spent)); /* it holds changes that were rolled back */
        return false;
    }
    if (cache->replay)
        replay_mark_used(cache->replay, made.facts.sequence);
    *answer = made;
    made = (struct service_call){0};
    return true;
}
