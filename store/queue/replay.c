/* A call gets the first unused answer to the very same request. Agents put fresh ids into each request, so there often
 * is none. Then it gets the answer to the closest unused request with the same method and path, and failing that a
 * refusal by a budget, if the record has one. */
#include "store/queue/replay.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/policy/replay_ignore.h"
#include "jobs/result/request_match.h"
#include "store/connection/db.h"

/* Of the earliest unused calls, this many are compared: as many as can be under way at once. */
enum { CANDIDATES_MAX = 256 };
/* A match is in doubt if another request is farther off by no more than this part of the distance. */
enum { DOUBT_DIVISOR = 10 };

struct recorded_call {
    int64_t sequence;
    bool used;
    struct request_words words; /* read when it is first a candidate */
};

struct replay {
    int64_t recorded_id;
    json_t *services;
    struct recorded_call *calls; /* the latest first */
    size_t count;
    json_t *lists; /* by a key of list_keys: indexes into `calls`, the earliest last. NULL until it is loaded. */
};

struct replay *replay_new(int64_t recorded_id, const json_t *services)
{
    struct replay *replay = xcalloc(1, sizeof(*replay));
    *replay = (struct replay){.recorded_id = recorded_id, .services = json_deep_copy(services)};
    return replay;
}

void replay_free(struct replay *replay)
{
    if (!replay)
        return;
    for (size_t i = 0; i < replay->count; i++)
        request_words_cleanup(&replay->calls[i].words);
    free(replay->calls);
    json_decref(replay->services);
    json_decref(replay->lists);
    free(replay);
}

/* The lists in which a call looks for its answer, in this order. A budget's refusal answers any method and path. */
enum { SAME_REQUEST, SAME_REQUEST_REFUSED, SAME_PATH, ANY_REFUSED, LIST_COUNT };

static void list_keys(const char *service, const char *method, const char *path, const char *digest,
                      struct strings *keys)
{
    strings_addf(keys, "request %s %s %s %s", service, method, digest ? digest : "", path);
    strings_addf(keys, "refused %s %s %s", service, method, digest ? digest : "");
    strings_addf(keys, "path %s %s %s", service, method, path);
    strings_addf(keys, "refused %s", service);
}

static bool load_record(struct store *store, struct replay *replay, struct error *err)
{
    OWNED(json) json_t *lists = json_object();
    free(TAKE(replay->calls));
    replay->count = 0;
    OWNED(cursor) struct cursor row = db_query(store, SQL_replay_record, ARGS(INT(id, replay->recorded_id)), err);
    while (cursor_next(&row)) {
        OWNED(strings) struct strings keys = {0};
        list_keys(cursor_text(&row, "service"), cursor_text(&row, "method"), cursor_text(&row, "path"),
                  cursor_text(&row, "digest"), &keys);
        bool refused = cursor_int(&row, "refused");
        json_append_at(lists, keys.items[refused ? SAME_REQUEST_REFUSED : SAME_REQUEST],
                       json_integer((json_int_t)replay->count));
        json_append_at(lists, keys.items[refused ? ANY_REFUSED : SAME_PATH], json_integer((json_int_t)replay->count));
        *APPEND(replay->calls, replay->count) = (struct recorded_call){.sequence = cursor_int(&row, "sequence")};
    }
    if (!row.failed)
        replay->lists = TAKE(lists);
    return !row.failed;
}

static struct recorded_call *call_at(const struct replay *replay, const json_t *list, size_t place)
{
    return &replay->calls[json_integer_value(json_array_get(list, place))];
}

/* Or NULL. Used calls are dropped on the way, but for the list's latest. */
static struct recorded_call *earliest_unused(const struct replay *replay, json_t *list)
{
    for (size_t size; (size = json_array_size(list)); json_array_remove(list, size - 1)) {
        struct recorded_call *call = call_at(replay, list, size - 1);
        if (!call->used)
            return call;
        if (size == 1)
            break;
    }
    return NULL;
}

static int compare_latest_first(const void *sequence, const void *call)
{
    const int64_t wanted = *(const int64_t *)sequence, found = ((const struct recorded_call *)call)->sequence;
    return (wanted < found) - (wanted > found);
}

void replay_mark_used(struct replay *replay, int64_t sequence)
{
    struct recorded_call *call =
        sequence ? bsearch(&sequence, replay->calls, replay->count, sizeof(*call), compare_latest_first) : NULL;
    if (!call)
        return;
    call->used = true;
    request_words_cleanup(&call->words);
}

/* One call that looks for its answer. */
struct search {
    struct store *store;
    struct replay *replay;
    const struct service_call *call;
    struct replay_ignore *ignore; /* these two only if no recorded request is the very same */
    json_t *request;
    struct recorded_call *found;
    struct recorded_call *rival; /* another that is about as close */
};

static void search_cleanup(struct search *search)
{
    replay_ignore_free(search->ignore);
    json_decref(search->request);
}

static struct cursor query_call(const struct search *search, int64_t sequence, struct error *err)
{
    return db_query(search->store, SQL_replay_call, ARGS(INT(id, search->replay->recorded_id), INT(sequence, sequence)),
                    err);
}

static bool load_words(const struct search *search, struct recorded_call *recorded, struct error *err)
{
    if (recorded->words.hashes)
        return true;
    OWNED(buffer) struct buffer body = {0};
    OWNED(cursor)
    struct cursor row = db_query(search->store, SQL_replay_request,
                                 ARGS(INT(id, search->replay->recorded_id), INT(sequence, recorded->sequence)), err);
    if (cursor_next(&row))
        cursor_append(&row, "request", &body);
    if (row.failed)
        return false;
    OWNED(json) json_t *request = replay_ignore_apply(search->ignore, &body);
    recorded->words = request_words_of(request);
    return true;
}

static bool find_closest(struct search *search, const json_t *list, struct error *err)
{
    const json_t *definition = json_object_get(search->replay->services, buffer_text(&search->call->service));
    search->ignore = replay_ignore_new(json_object_get(definition, "replay_ignore"));
    search->request = replay_ignore_apply(search->ignore, &search->call->request);
    OWNED(request_words) struct request_words words = request_words_of(search->request);
    size_t least = SIZE_MAX, next_least = SIZE_MAX, compared = 0;
    for (size_t place = json_array_size(list); place > 0 && least > 0 && compared < CANDIDATES_MAX; place--) {
        struct recorded_call *candidate = call_at(search->replay, list, place - 1);
        if (candidate->used)
            continue;
        compared++;
        if (!load_words(search, candidate, err))
            return false;
        size_t distance = request_distance(&words, &candidate->words);
        if (distance < least) {
            search->rival = search->found;
            next_least = least;
            search->found = candidate;
            least = distance;
        } else if (distance < next_least && request_distance(&search->found->words, &candidate->words) > 0) {
            search->rival = candidate; /* but a repeat of the same request is no rival */
            next_least = distance;
        }
    }
    if (next_least - least > least / DOUBT_DIVISOR)
        search->rival = NULL;
    return true;
}

static bool find_call(struct search *search, struct error *err)
{
    const struct replay *replay = search->replay;
    const struct service_call *call = search->call;
    OWNED(strings) struct strings keys = {0};
    list_keys(buffer_text(&call->service), buffer_text(&call->method), buffer_text(&call->path),
              buffer_text(&call->digest), &keys);
    for (int kind = 0; kind < LIST_COUNT; kind++) {
        json_t *list = json_object_get(replay->lists, keys.items[kind]);
        search->found = earliest_unused(replay, list);
        if (search->found && kind == SAME_PATH) {
            search->found = NULL;
            return find_closest(search, list, err);
        }
        if (search->found)
            return true;
    }
    /* A budget that has refused once refuses any number of calls. */
    const json_t *refusals = json_object_get(replay->lists, keys.items[SAME_REQUEST_REFUSED]);
    if (!refusals)
        refusals = json_object_get(replay->lists, keys.items[ANY_REFUSED]);
    search->found = refusals ? call_at(replay, refusals, 0) : NULL;
    return true;
}

static void describe_departure(const struct search *search, const struct cursor *row, struct buffer *out)
{
    /* The record has no body for a refused call, so there is nothing to compare. */
    if (search->request && !same_text(cursor_text(row, "digest"), buffer_text(&search->call->digest))) {
        OWNED(buffer) struct buffer body = {0};
        cursor_append(row, "request", &body);
        OWNED(json) json_t *recorded = replay_ignore_apply(search->ignore, &body);
        request_describe_difference(recorded, search->request, out);
        const struct buffer *own = &search->call->request;
        bool same_body = body.size == own->size && memcmp(buffer_text(&body), buffer_text(own), body.size) == 0;
        if (!out->size && (same_body || cursor_int(row, "request_truncated")))
            buffer_add(out, "the request differs in its query, or in a part that was not recorded");
    }
    if (!out->size && cursor_int(row, "redacted"))
        buffer_add(out, "a guardrail has redacted the recorded answer");
}

bool replay_find_answer(struct store *store, struct replay *replay, const struct service_call *call,
                        struct service_call *answer, struct buffer *departure, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(search) struct search search = {.store = store, .replay = replay, .call = call};
    if (!txn_read(store, &txn, err) || (!replay->lists && !load_record(store, replay, err)) || !find_call(&search, err))
        return false;
    answer->facts.sequence = search.found ? search.found->sequence : 0;
    answer->facts.rival_sequence = search.rival ? search.rival->sequence : 0;
    OWNED(cursor) struct cursor row = query_call(&search, answer->facts.sequence, err);
    bool found = cursor_next(&row), refused = found && cursor_int(&row, "refused");
    if (found)
        describe_departure(&search, &row, departure);
    else
        buffer_add(departure, "the record has no such call");
    if (!found || !(refused || cursor_int(&row, "whole"))) {
        answer->facts.news = CALL_UNKNOWN;
        buffer_printf(&answer->problem,
                      "this is a replay, and the record of job %" PRId64 " has no answer left to %s %s",
                      replay->recorded_id, buffer_text(&call->method), buffer_text(&call->path));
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

bool store_check_replayable(struct store *store, int64_t id, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    int64_t stored = 0;
    if (!txn_read(store, &txn, err) || !db_integer(store, SQL_job_exists, ARGS(INT(id, id)), &stored, err))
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
        buffer_add(out, cursor_text(&made, "departure"));
        return true;
    }
    OWNED(cursor) struct cursor left = db_query(store, SQL_replay_left_over, ARGS(INT(id, id)), err);
    if (cursor_next(&left)) {
        name_call(&left, "recorded call", out);
        buffer_add(out, "the run did not make it");
    }
    return !made.failed && !left.failed;
}

json_t *store_image_stamps(struct store *store, int64_t id, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_replay_image_stamps, ARGS(INT(id, id)), err);
    json_t *stamps = cursor_next(&row) ? json_loads(cursor_text(&row, "stamps"), 0, NULL) : NULL;
    return stamps || row.failed ? stamps : json_object();
}
