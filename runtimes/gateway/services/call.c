#include "runtimes/gateway/services/call.h"

#include <string.h>

#include "jobs/base/blob.h"
#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "runtimes/gateway/services/asked_model.h"
#include "runtimes/gateway/services/scrub.h"
#include "runtimes/gateway/services/usage.h"

#define WHOLE_REQUEST_MAX_BYTES (32 * MIB)
#define RECORDED_REQUEST_MAX_BYTES MIB
#define RECORDED_RESPONSE_MAX_BYTES (8 * MIB)
enum { PATH_MAX_BYTES = 500 };

struct call {
    struct call_ledger *calls;
    const struct rules *rules;
    const struct port *port;
    struct exchange *exchange;
    char *path;     /* as the job gave it, without its query */
    char *api_path; /* the same at the API */
    struct service_call record;
    struct usage usage;
    struct asked_model asked; /* only for a service with prices or models */
    struct sha256_ctx digest;
    int64_t held_bytes; /* of ROOM_REQUESTS */
    bool request_read;  /* whole, before the exchange */
    bool reply_is_json, reply_is_stream, reply_begun;
    bool over_budget;
    struct buffer original_body; /* the job's, while the API may still refuse the one that also asks for usage */
    bool must_resend;            /* it has refused that */
};

static void call_cleanup(struct call *call)
{
    if (call->request_read) /* or an idle connection would keep the memory */
        buffer_cleanup(&call->exchange->client->message.body);
    call_ledger_take_room(call->calls, ROOM_REQUESTS, -call->held_bytes);
    memory_cleanup(&call->path);
    memory_cleanup(&call->api_path);
    buffer_cleanup(&call->original_body);
    service_call_cleanup(&call->record);
    usage_cleanup(&call->usage);
    asked_model_cleanup(&call->asked);
}

/* Watching the exchange. */

static void transcribe(struct call *call, struct buffer *text, int64_t max_bytes, bool *truncated, const char *data,
                       size_t size)
{
    if (!call->record.facts.recorded || *truncated)
        return;
    int64_t kept = min64((int64_t)size, max_bytes - (int64_t)text->size);
    if (!call_ledger_take_room(call->calls, ROOM_TRANSCRIPT, kept))
        kept = 0;
    buffer_append(text, data, (size_t)kept);
    *truncated = kept < (int64_t)size;
}

static void read_request(struct call *call, const char *data, size_t size)
{
    struct service_call *record = &call->record;
    usage_read_request(&call->usage, data, size);
    if (call->port->service->prices || call->port->service->models)
        asked_model_feed(&call->asked, data, size);
    if (record->facts.recorded)
        sha256_update(&call->digest, size, (const uint8_t *)data);
    transcribe(call, &record->request, RECORDED_REQUEST_MAX_BYTES, &record->facts.request_truncated, data, size);
}

static void on_request(void *context, const char *data, size_t size)
{
    struct call *call = context;
    if (!call->request_read)
        read_request(call, data, size);
}

static bool on_head(void *context, const struct http_message *response, const struct buffer *head)
{
    struct call *call = context;
    struct service_call *record = &call->record;
    const char *type = http_header(response, "Content-Type");
    bool is_bad_request =
        response->status == HTTP_STATUS_BAD_REQUEST || response->status == HTTP_STATUS_UNPROCESSABLE_ENTITY;
    if (is_bad_request && call->original_body.size) {
        call->must_resend = true;
        return false;
    }
    record->facts.status = response->status;
    if (type && strcasestr(type, "amazon.eventstream"))
        call->usage.framing = REPLY_AWS_EVENTS;
    call->reply_is_stream = call->usage.framing == REPLY_AWS_EVENTS || (type && strcasestr(type, "event-stream"));
    call->reply_is_json = call->reply_is_stream || (type && strcasestr(type, "json")) || call->usage.asked_for_usage;
    transcribe(call, &record->head, RECORDED_RESPONSE_MAX_BYTES, &record->facts.response_truncated, head->data,
               head->size);
    return true;
}

static void on_body(void *context, const char *data, size_t size, bool at_end, struct buffer *out)
{
    struct call *call = context;
    struct service_call *record = &call->record;
    call->reply_is_json |= size && !call->reply_begun && (data[0] == '{' || starts_with(data, "data:"));
    call->reply_begun |= size > 0;
    if (call->reply_is_json)
        usage_read_reply(&call->usage, data, size, at_end, out);
    else
        buffer_append(out, data, size);
    transcribe(call, &record->response, RECORDED_RESPONSE_MAX_BYTES, &record->facts.response_truncated, out->data,
               out->size);
}

/* The record. */

/* For what the job wrote: it may have come by a credential in some other way. */
static void scrub_all(const struct call *call, struct buffer *text, bool truncated)
{
    for (const struct port *port = call->rules->ports; port < call->rules->ports + call->rules->port_count; port++) {
        if (!port->service)
            continue;
        scrub(&port->service->secrets, text->data, text->size);
        if (truncated)
            buffer_resize(text, text->size - scrub_undecided(&port->service->secrets, text->data, text->size));
    }
}

static void set_text(const struct call *call, struct buffer *out, const char *text)
{
    OWNED(buffer) struct buffer clean = {0};
    buffer_add(&clean, text ? text : "");
    scrub_all(call, &clean, false);
    buffer_resize(out, 0);
    text_append_inert(out, clean.data, (size_t)min64((int64_t)clean.size, PATH_MAX_BYTES), false);
}

/* Says what is known of the request so far. */
static void describe_request(struct call *call)
{
    struct service_call *record = &call->record;
    set_text(call, &record->model, call->usage.model);
    scrub_all(call, &record->request, record->facts.request_truncated);
    buffer_resize(&record->digest, 0);
    if (record->facts.recorded && call->exchange->client->message.complete)
        buffer_add(&record->digest, digest_finish(&call->digest).hex);
}

static void charge(struct call *call, struct token_counts tokens, const char *answering_model)
{
    struct call_facts *facts = &call->record.facts;
    const json_t *prices = call->port->service->prices;
    const json_t *price = price_find(prices, call->asked.name ? call->asked.name : "", answering_model);
    facts->charged_tokens = tokens.input + tokens.output;
    facts->charged_nanousd = price_apply(price, tokens);
    facts->is_priced = price || (prices && !facts->charged_tokens);
    facts->lacks_price = prices && !facts->is_priced;
}

/* Replaces the estimate with what the call has used, as far as that is known. */
static void settle(struct call *call, bool done)
{
    const struct usage *usage = &call->usage;
    struct call_facts *facts = &call->record.facts;
    struct token_counts stated = usage_stated(usage);
    facts->input_tokens = usage->input_tokens;
    facts->output_tokens = usage->output_tokens;
    facts->cached_input_tokens = stated.cached_input;
    facts->cache_write_tokens = stated.cache_write;
    bool may_have_cost =
        usage->input_tokens >= 0 || usage->output_tokens >= 0 ||
        (call->exchange->connected && facts->status < 300 && (usage->request.bytes || call->reply_is_stream));
    charge(call, call->port->is_metered && may_have_cost ? usage_estimate(usage) : stated, usage->answering_model);
    if (usage->states_output)
        set_text(call, &call->record.work_id, usage->polled_id);
    facts->estimated = done && facts->charged_tokens > stated.input + stated.output;
}

/* The steps of a call. */

static bool check_allowed(const struct call *call, struct error *err)
{
    const struct http_message *request = &call->exchange->client->message;
    const json_t *allow = call->port->service->allow;
    if (same_text(request->method, "TRACE") || same_text(request->method, "CONNECT"))
        return error_invalid(err, "a service takes no %s request", request->method);
    if (allow && !call_patterns_match(allow, request->method, call->path))
        return error_invalid(err, "%s %.200s is not in its `allow` in the policy", request->method,
                             buffer_text(&call->record.path));
    if ((call->port->is_metered || call->port->service->models) && http_header(request, "Content-Encoding"))
        return error_invalid(err, "a request cannot be compressed, because its model and its tokens must be read");
    return ledger_check_bytes(call->exchange->ledger, err);
}

/* Once the whole request has been read. */
static bool check_model(struct call *call, struct error *err)
{
    const struct service *service = call->port->service;
    const struct usage *usage = &call->usage;
    if (usage->path_model && (usage->path_decides || !call->asked.name))
        asked_model_add(&call->asked, usage->path_model);
    if ((!service->models && !call->port->has_usd_budget) || usage->is_free || !usage->request.bytes)
        return true;
    if (call->asked.is_ambiguous)
        return error_invalid(err, "the request names more than one model, or one that cannot be read");
    const char *model = call->asked.name ? call->asked.name : "";
    OWNED(buffer) struct buffer shown = {0};
    set_text(call, &shown, model);
    OWNED_MEMORY char *what =
        *model ? xasprintf("the model %.200s", shown.data) : xstrdup("a call that names no model");
    if (service->models && !models_match(service->models, model))
        return error_invalid(err, "%s is not in its `models` in the policy", what);
    if (call->port->has_usd_budget && !price_find(service->prices, model, NULL))
        return error_invalid(err, "%s has no price, which a budget in usd needs; add it to `prices` in the policy",
                             what);
    return true;
}

/* Unless it is to be sent on, it is only looked at. */
static bool read_whole_request(struct call *call, bool to_send, struct error *err)
{
    struct http_reader *client = call->exchange->client;
    struct buffer *body = &client->message.body;
    call->request_read = true;
    if (!http_invite_body(client))
        return error_errno(err, "asking for the request's body");
    for (;;) {
        int64_t fresh_bytes = (int64_t)body->size - call->held_bytes;
        read_request(call, buffer_text(body) + call->held_bytes, (size_t)fresh_bytes);
        if (!to_send)
            buffer_resize(body, 0);
        else if (max64((int64_t)body->size, client->message.length_bytes) > WHOLE_REQUEST_MAX_BYTES)
            return error_invalid(err, "with a budget, prices or models, a request may hold at most %s",
                                 size_text(WHOLE_REQUEST_MAX_BYTES).text);
        else if (!call_ledger_take_room(call->calls, ROOM_REQUESTS, fresh_bytes))
            return error_transient(err, "too many large requests are under way; try again");
        call->held_bytes = (int64_t)body->size;
        if (client->message.complete)
            return true;
        if (!http_read_more(client, err))
            return false;
    }
}

/* Replaces the body of a request for a stream with one that asks for the usage too. */
static void ask_for_usage(struct call *call)
{
    struct http_message *request = &call->exchange->client->message;
    enum usage_option option = *call_ledger_usage_option(call->calls, call->port);
    struct buffer asking = {0};
    if (option == USAGE_OPTION_REFUSED || !usage_ask(&call->usage, call->api_path, &request->body, &asking))
        return;
    call->original_body = request->body;
    if (option == USAGE_OPTION_TAKEN)
        buffer_cleanup(&call->original_body);
    request->body = asking;
    call->exchange->watcher.changes_length = true;
}

static bool begin(struct call *call, struct error *err)
{
    const struct port *port = call->port;
    struct exchange *exchange = call->exchange;
    struct http_message *request = &exchange->client->message;
    /* An estimate needs the whole request, and so does knowing a refused one again in a replay. */
    bool whole = port->is_metered || port->service->models || (port->has_budget && port->service->record);
    if (whole && !(read_whole_request(call, true, err) && check_model(call, err)))
        return false;
    if (port->is_metered && request->body.size) {
        charge(call, usage_estimate(&call->usage), NULL);
        ask_for_usage(call);
        request->length_bytes = (int64_t)request->body.size;
    }
    describe_request(call);
    struct service_call news = call->record; /* borrows the texts, but for the long one */
    news.request = (struct buffer){0};
    bool begun = call_ledger_begin(call->calls, port, exchange->client->fd, &news, err);
    call->record.facts = news.facts;
    call->over_budget = !begun && err->kind == ERROR_INVALID;
    return begun;
}

/* Some APIs, such as Mistral's, refuse a request with a key that they do not know. They get the job's own. */
static bool run_exchange(struct call *call, struct error *err)
{
    struct exchange *exchange = call->exchange;
    struct http_message *request = &exchange->client->message;
    bool tries_option = call->original_body.size > 0;
    bool done = exchange_run(exchange, err);
    if (call->must_resend) {
        buffer_cleanup(&request->body);
        request->body = call->original_body;
        request->length_bytes = (int64_t)request->body.size;
        call->original_body = (struct buffer){0};
        call->usage.asked_for_usage = exchange->watcher.changes_length = false;
        done = exchange_run(exchange, err);
    }
    if (tries_option && exchange->answered && call->record.facts.status < 300)
        *call_ledger_usage_option(call->calls, call->port) =
            call->must_resend ? USAGE_OPTION_REFUSED : USAGE_OPTION_TAKEN;
    return done;
}

static bool send_on(struct call *call, struct error *err)
{
    struct service_call *record = &call->record;
    int64_t began_ms = clock_steady_ms();
    bool done = run_exchange(call, err);
    describe_request(call);
    record->facts.duration_ms = clock_steady_ms() - began_ms;
    settle(call, done);
    if (!done)
        set_text(call, &record->problem, err->message);
    if (!done && !call->exchange->answered)
        record->facts.status = dial_status(call->exchange->dial, err);
    call_ledger_end(call->calls, record);
    return done;
}

/* A response that broke off then breaks off at the same place. */
static bool send_recorded(struct exchange *exchange, struct service_call *answer, struct error *err)
{
    const struct http_message *request = &exchange->client->message;
    int fd = exchange->client->fd;
    bool chunked = !request->old && http_has_body(request, answer->facts.status);
    buffer_printf(&answer->head, "%s%s\r\n", chunked ? "Transfer-Encoding: chunked\r\n" : "",
                  request->keep_alive ? "" : "Connection: close\r\n");
    exchange->answered = true;
    if (!write_all(fd, answer->head.data, answer->head.size) ||
        !http_write_body(fd, chunked, buffer_text(&answer->response), answer->response.size))
        return error_errno(err, "sending the recorded answer");
    if (answer->problem.size)
        return error_set(err, "%s", answer->problem.data);
    exchange->reusable = http_end_body(fd, chunked) && request->keep_alive;
    return true;
}

static bool replay(struct call *call, struct error *err)
{
    OWNED(service_call) struct service_call answer = {0};
    if (!read_whole_request(call, false, err) || !check_model(call, err))
        return false;
    describe_request(call);
    if (!call_ledger_recall(call->calls, &call->record, &answer, err))
        return false;
    if (answer.facts.news == CALL_RECORDED && answer.head.size)
        return send_recorded(call->exchange, &answer, err);
    call->over_budget = answer.facts.news == CALL_REFUSED;
    call->record.facts.status = answer.facts.status;
    bool failed = answer.facts.news == CALL_RECORDED && answer.facts.status != HTTP_STATUS_FORBIDDEN;
    error_format(err, failed ? ERROR_SYSTEM : ERROR_INVALID, 0, "%s", buffer_text(&answer.problem));
    return false;
}

static void turn_down(struct call *call, struct error *err)
{
    struct exchange *exchange = call->exchange;
    OWNED_MEMORY char *place = xasprintf("service %s", call->port->service->name);
    if (call->over_budget)
        ledger_note_budget(exchange->ledger, place, err->message);
    if (!exchange->connected)
        ledger_note_destination(exchange->ledger, exchange->dial->stream,
                                endpoint_text(&call->port->service->url.endpoint, 0).text, err);
    ledger_turn_down(exchange->ledger, place, err);
    if (exchange->answered)
        return;
    /* Both makers' SDKs try again after 408, 409, 429 and 5xx, and after no other status. */
    int status = call->over_budget           ? HTTP_STATUS_PAYMENT_REQUIRED
                 : call->record.facts.status ? call->record.facts.status
                                             : dial_status(exchange->dial, err);
    const char *type = call->over_budget ? "budget_exceeded" : status < 500 ? "permission_error" : "api_error";
    OWNED(json)
    json_t *body = json_pack("{ss s{ss ss so}}", "type", "error", "error", "type", type, "code", type, "message",
                             json_lossy_text(err->message));
    OWNED_MEMORY char *text = json_compact(body);
    http_answer(exchange->client->fd, status, err->message, "application/json", text);
}

bool call_serve(struct call_ledger *calls, const struct rules *rules, const struct port *port,
                struct exchange *exchange)
{
    const struct service *service = port->service;
    const struct http_message *request = &exchange->client->message;
    const char *target = buffer_text(&request->target);
    OWNED(call) struct call call = {calls, rules, port, exchange, .path = xstrndup(target, strcspn(target, "?#"))};
    sha256_init(&call.digest);
    sha256_update(&call.digest, strlen(target) + 1, (const uint8_t *)target);
    call.record.facts.recorded = service->record;
    buffer_add(&call.record.service, service->name);
    buffer_add(&call.record.method, request->method);
    set_text(&call, &call.record.path, call.path);

    struct error err;
    OWNED_MEMORY char *path = service_path(service, target, &err);
    OWNED_MEMORY char *label = xasprintf("%s service %s %.*s", request->method, service->name,
                                         path ? (int)min64((int64_t)strcspn(path, "?"), 200) : 0, path ? path : "");
    call.api_path = path ? xstrndup(path, strcspn(path, "?#")) : xstrdup("");
    usage_start(&call.usage, request->method, call.api_path, service->usage);
    exchange->url = (struct url){service->url.tls, service->url.endpoint, path};
    exchange->service = service;
    exchange->label = label;
    exchange->watcher = (struct exchange_watcher){&call, on_request, on_head, on_body, false};
    if (path && check_allowed(&call, &err) &&
        (rules->replay ? replay(&call, &err) : begin(&call, &err) && send_on(&call, &err)))
        return exchange->reusable;
    turn_down(&call, &err);
    return false;
}
