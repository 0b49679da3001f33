#include "batch/mcp/protocol.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "batch/mcp/lines.h"
#include "jobs/base/thread.h"

#define META "io.modelcontextprotocol/"
#define STATELESS "2026-07-28"
#define LATEST_HANDSHAKE "2025-11-25"
#define WITH_BATCHES "2025-03-26"
enum { SUBSCRIPTIONS_MAX = 64, BATCH_REQUESTS_MAX = 64 };

static const char *const versions[] = {STATELESS, LATEST_HANDSHAKE, "2025-06-18", WITH_BATCHES, "2024-11-05"};

/* The answers to an array of requests, which go back as one array. */
struct batch {
    json_t *answers;
    size_t holders;
};

struct exchange {
    struct protocol *protocol;
    struct batch *batch; /* or NULL */
    json_t *id;          /* NULL if it could not be read */
    json_t *params;
    bool stateless;
    bool subscription;
    bool hears_of_tools;
    atomic_bool cancelled;
    int64_t progress;
    struct exchange *next;
};

struct protocol {
    struct protocol_hooks hooks;
    struct line line;
    const char *_Atomic agreed; /* the handshake's version, once there was one */
    pthread_mutex_t lock;       /* recursive; guards sending, `open` and batches */
    struct exchange *open;
};

static const char *known_version(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (same_text(versions[i], name))
            return versions[i];
    return NULL;
}

static json_t *all_versions(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        json_array_append_new(list, json_string(versions[i]));
    return list;
}

static json_t *server_info(void)
{
    return json_pack("{ss ss}", "name", "sandbatch", "version", SANDBATCH_VERSION);
}

static json_t *capabilities(void)
{
    return json_pack("{s{sb}}", "tools", "listChanged", true);
}

static bool is_id(const json_t *id)
{
    return json_is_string(id) || json_is_integer(id);
}

/* A name with a NUL in it must not pass for the part before that. */
static const char *name_at(const json_t *object, const char *key)
{
    const char *text = json_text_at(object, key);
    return text && strlen(text) == json_string_length(json_object_get(object, key)) ? text : NULL;
}

/* Takes `params`, which may be NULL. The lock must be held. */
static void notify(struct protocol *protocol, const char *method, json_t *params)
{
    OWNED(json) json_t *message = json_pack("{ss ss so*}", "jsonrpc", "2.0", "method", method, "params", params);
    protocol->hooks.send(protocol->hooks.context, message);
}

static void batch_release(struct protocol *protocol, struct batch *batch)
{
    LOCKED(&protocol->lock);
    if (!batch || --batch->holders)
        return;
    if (json_array_size(batch->answers))
        protocol->hooks.send(protocol->hooks.context, batch->answers);
    json_decref(batch->answers);
    free(batch);
}

static struct exchange *find_open(struct protocol *protocol, const json_t *id)
{
    LOCKED(&protocol->lock);
    struct exchange *exchange = protocol->open;
    while (exchange && (exchange->cancelled || !json_equal(exchange->id, id)))
        exchange = exchange->next;
    return exchange;
}

static struct exchange *exchange_open(struct protocol *protocol, struct batch *batch, json_t *id, json_t *params)
{
    LOCKED(&protocol->lock);
    struct exchange *exchange = xcalloc(1, sizeof(*exchange));
    exchange->protocol = protocol;
    exchange->batch = batch;
    exchange->id = is_id(id) ? json_incref(id) : NULL;
    exchange->params = json_incref(params);
    exchange->next = protocol->open;
    if (batch)
        batch->holders++;
    return protocol->open = exchange;
}

/* Takes `value`, which is the result or the error. */
static void exchange_end(struct exchange *exchange, const char *key, json_t *value)
{
    struct protocol *protocol = exchange->protocol;
    /* An id that could not be read is null in JSON-RPC, but is left out from 2025-11-25 on. */
    const char *agreed = protocol->agreed;
    json_t *id = !exchange->id && agreed && strcmp(agreed, LATEST_HANDSHAKE) < 0 ? json_null() : exchange->id;
    OWNED(json) json_t *message = json_pack("{ss sO* so}", "jsonrpc", "2.0", "id", id, key, value);

    LOCKED(&protocol->lock);
    struct exchange **link = &protocol->open;
    while (*link != exchange)
        link = &(*link)->next;
    *link = exchange->next;
    if (!exchange->cancelled && exchange->batch)
        json_array_append(exchange->batch->answers, message);
    else if (!exchange->cancelled)
        protocol->hooks.send(protocol->hooks.context, message);
    batch_release(protocol, exchange->batch);
    json_decref(exchange->id);
    json_decref(exchange->params);
    free(exchange);
}

void exchange_answer(struct exchange *exchange, json_t *result)
{
    if (exchange->stateless) {
        json_object_set_new(result, "resultType", json_string("complete"));
        json_object_set_new(result, "_meta",
                            json_pack("{so sO*}", META "serverInfo", server_info(), META "subscriptionId",
                                      exchange->subscription ? exchange->id : NULL));
    }
    exchange_end(exchange, "result", result);
}

void exchange_refuse(struct exchange *exchange, enum rpc_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    OWNED_MEMORY char *message = xvasprintf(format, arguments);
    va_end(arguments);
    exchange_end(exchange, "error", json_pack("{si so}", "code", code, "message", json_lossy_text(message)));
}

void exchange_progress(struct exchange *exchange, const char *message)
{
    json_t *token = json_object_get(json_object_get(exchange->params, "_meta"), "progressToken");
    LOCKED(&exchange->protocol->lock);
    if (is_id(token) && !exchange->cancelled)
        notify(exchange->protocol, "notifications/progress",
               json_pack("{sO sI so}", "progressToken", token, "progress", (json_int_t)++exchange->progress, "message",
                         json_lossy_text(message)));
}

bool exchange_cancelled(const struct exchange *exchange)
{
    return exchange->cancelled;
}

/* Both the instructions and the tools follow from the operator's flags, and another server may make a tool. */
static void answer_uncached(struct exchange *exchange, json_t *result)
{
    if (exchange->stateless)
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    exchange_answer(exchange, result);
}

static void initialize(struct exchange *exchange)
{
    const char *asked = json_text_at(exchange->params, "protocolVersion");
    if (!asked) {
        exchange_refuse(exchange, RPC_INVALID_PARAMS, "initialize needs a protocolVersion, such as " LATEST_HANDSHAKE);
        return;
    }
    const char *version =
        known_version(asked) && !same_text(asked, STATELESS) ? known_version(asked) : LATEST_HANDSHAKE;
    exchange->protocol->agreed = version;
    exchange_answer(exchange,
                    json_pack("{ss so so so}", "protocolVersion", version, "capabilities", capabilities(), "serverInfo",
                              server_info(), "instructions", json_lossy_text(exchange->protocol->hooks.instructions)));
}

static void discover(struct exchange *exchange)
{
    answer_uncached(exchange,
                    json_pack("{so so so}", "supportedVersions", all_versions(), "capabilities", capabilities(),
                              "instructions", json_lossy_text(exchange->protocol->hooks.instructions)));
}

static void ping(struct exchange *exchange)
{
    exchange_answer(exchange, json_object());
}

static void list_tools(struct exchange *exchange)
{
    const struct protocol_hooks *hooks = &exchange->protocol->hooks;
    struct error err;
    json_t *tools;
    if (json_string_length(json_object_get(exchange->params, "cursor")))
        exchange_refuse(exchange, RPC_INVALID_PARAMS, "there is no such cursor: all tools are on one page");
    else if ((tools = hooks->list_tools(hooks->context, &err)))
        answer_uncached(exchange, json_pack("{so}", "tools", tools));
    else
        exchange_refuse(exchange, RPC_INTERNAL_ERROR, "%s", err.message);
}

static void call_tool(struct exchange *exchange)
{
    const struct protocol_hooks *hooks = &exchange->protocol->hooks;
    const char *name = name_at(exchange->params, "name");
    json_t *arguments = json_object_get(exchange->params, "arguments");
    if (name && (!arguments || json_is_null(arguments)))
        json_object_set_new(exchange->params, "arguments", arguments = json_object());
    if (name && json_is_object(arguments))
        hooks->call_tool(hooks->context, exchange, name, arguments);
    else
        exchange_refuse(exchange, RPC_INVALID_PARAMS, "tools/call needs a string as name, and an object as arguments");
}

static json_t *subscription_params(const struct exchange *exchange)
{
    return json_pack("{s{sO}}", "_meta", META "subscriptionId", exchange->id);
}

static void subscribe(struct exchange *exchange)
{
    struct protocol *protocol = exchange->protocol;
    const json_t *filter = json_object_get(exchange->params, "notifications");
    LOCKED(&protocol->lock);
    size_t count = 0;
    for (const struct exchange *other = protocol->open; other; other = other->next)
        count += other->subscription;
    if (!json_is_object(filter) || count >= SUBSCRIPTIONS_MAX) {
        exchange_refuse(exchange, RPC_INVALID_PARAMS,
                        "a subscription needs an object as notifications, and at most %d "
                        "may be open",
                        SUBSCRIPTIONS_MAX);
        return;
    }
    exchange->subscription = true;
    exchange->hears_of_tools = json_is_true(json_object_get(filter, "toolsListChanged"));
    json_t *params = subscription_params(exchange);
    json_object_set_new(params, "notifications",
                        json_pack("{so*}", "toolsListChanged", exchange->hears_of_tools ? json_true() : NULL));
    notify(protocol, "notifications/subscriptions/acknowledged", params);
}

enum era { OPENING = 1, HANDSHAKEN = 2, PER_REQUEST = 4 };

static const struct {
    const char *name;
    unsigned eras;
    void (*serve)(struct exchange *exchange);
} methods[] = {
    {"initialize", OPENING | HANDSHAKEN, initialize},     {"ping", OPENING | HANDSHAKEN, ping},
    {"server/discover", PER_REQUEST, discover},           {"subscriptions/listen", PER_REQUEST, subscribe},
    {"tools/list", HANDSHAKEN | PER_REQUEST, list_tools}, {"tools/call", HANDSHAKEN | PER_REQUEST, call_tool},
};

/* False once it has refused the request. */
static bool read_version(struct exchange *exchange)
{
    const json_t *meta = json_object_get(exchange->params, "_meta");
    json_t *version = json_object_get(meta, META "protocolVersion");
    exchange->stateless = version != NULL;
    if (json_is_string(version) && !known_version(json_string_value(version)))
        exchange_end(exchange, "error",
                     json_pack("{si ss s{so sO}}", "code", RPC_UNSUPPORTED_VERSION, "message",
                               "Unsupported protocol version", "data", "supported", all_versions(), "requested",
                               version));
    else if (version && (!json_is_string(version) || !json_is_object(json_object_get(meta, META "clientCapabilities"))))
        exchange_refuse(exchange, RPC_INVALID_PARAMS,
                        "_meta needs a string as " META "protocolVersion, and an object as " META "clientCapabilities");
    else
        return true;
    return false;
}

static void serve(struct exchange *exchange, const char *method)
{
    if (!same_text(method, "initialize") && !read_version(exchange))
        return;
    enum era era = exchange->stateless ? PER_REQUEST : exchange->protocol->agreed ? HANDSHAKEN : OPENING;
    size_t i = 0;
    while (i < COUNT_OF(methods) && !same_text(methods[i].name, method))
        i++;
    if (i < COUNT_OF(methods) && (methods[i].eras & era))
        methods[i].serve(exchange);
    else if (i < COUNT_OF(methods) && era != PER_REQUEST)
        exchange_refuse(exchange, RPC_INVALID_PARAMS, "%s needs " META "protocolVersion in _meta%s", method,
                        methods[i].eras & HANDSHAKEN ? ", or an initialize request before it" : "");
    else
        exchange_refuse(exchange, RPC_METHOD_NOT_FOUND, "there is no method \"%.100s\"; this server offers tools",
                        method);
}

static void cancel(struct protocol *protocol, const json_t *id)
{
    {
        LOCKED(&protocol->lock);
        struct exchange *exchange = find_open(protocol, id);
        if (!exchange)
            return;
        exchange->cancelled = true;
        if (exchange->subscription)
            exchange_answer(exchange, json_object());
    }
    protocol->hooks.cancelled(protocol->hooks.context);
}

static void take_message(struct protocol *protocol, struct batch *batch, const json_t *message)
{
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const char *method = name_at(message, "method");
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return; /* we ask nothing, and answering an answer could go on for ever */
    if (method && !id) {
        if (same_text(method, "notifications/cancelled"))
            cancel(protocol, json_object_get(params, "requestId"));
        return;
    }
    bool taken = find_open(protocol, id) != NULL;
    struct exchange *exchange = exchange_open(protocol, batch, id, params);
    if (!method || !is_id(id) || !same_text(name_at(message, "jsonrpc"), "2.0"))
        exchange_refuse(exchange, RPC_INVALID_REQUEST,
                        "a request is an object with \"jsonrpc\": \"2.0\", a method, and a string or integer as id");
    else if (taken)
        exchange_refuse(exchange, RPC_INVALID_REQUEST, "another request with this id has yet to be answered");
    else if (params && !json_is_object(params))
        exchange_refuse(exchange, RPC_INVALID_PARAMS, "params must be an object");
    else
        serve(exchange, method);
}

static void take_batch(struct protocol *protocol, const json_t *messages)
{
    struct batch *batch = xcalloc(1, sizeof(*batch));
    *batch = (struct batch){json_array(), 1};
    for (size_t i = 0; i < json_array_size(messages); i++)
        take_message(protocol, batch, json_array_get(messages, i));
    batch_release(protocol, batch);
}

static void take_line(struct protocol *protocol, const struct line *line)
{
    const char *text = buffer_text(&line->text);
    if (!line->excess && strspn(text, " \t\r") == line->text.size)
        return;
    json_error_t problem;
    OWNED(json) json_t *message = json_loadb(text, line->text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    OWNED(json) json_t *id = message ? NULL : line_salvage_id(line);
    size_t batched = same_text(protocol->agreed, WITH_BATCHES) ? json_array_size(message) : 0;
    if (line->excess)
        exchange_refuse(exchange_open(protocol, NULL, id, NULL), RPC_INVALID_REQUEST,
                        "the message is past the limit of %s; send less at a time", line->excess);
    else if (!message)
        exchange_refuse(exchange_open(protocol, NULL, id, NULL), RPC_PARSE_ERROR, "not JSON, at byte %d: %s",
                        problem.position, problem.text);
    else if (batched > BATCH_REQUESTS_MAX)
        exchange_refuse(exchange_open(protocol, NULL, NULL, NULL), RPC_INVALID_REQUEST,
                        "a batch holds at most %d messages", BATCH_REQUESTS_MAX);
    else if (batched)
        take_batch(protocol, message);
    else
        take_message(protocol, NULL, message);
}

void protocol_feed(struct protocol *protocol, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        bool whole;
        done += line_take(&protocol->line, data + done, size - done, &whole);
        if (whole) {
            take_line(protocol, &protocol->line);
            line_cleanup(&protocol->line);
        }
    }
}

void protocol_tools_changed(struct protocol *protocol)
{
    static const char method[] = "notifications/tools/list_changed";
    LOCKED(&protocol->lock);
    if (protocol->agreed)
        notify(protocol, method, NULL);
    for (const struct exchange *exchange = protocol->open; exchange; exchange = exchange->next)
        if (exchange->hears_of_tools)
            notify(protocol, method, subscription_params(exchange));
}

struct protocol *protocol_new(const struct protocol_hooks *hooks)
{
    struct protocol *protocol = xcalloc(1, sizeof(*protocol));
    protocol->hooks = *hooks;
    protocol->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    return protocol;
}

void protocol_free(struct protocol *protocol)
{
    for (struct exchange *exchange = protocol->open, *next; exchange; exchange = next) {
        next = exchange->next;
        exchange_answer(exchange, json_object());
    }
    line_cleanup(&protocol->line);
    free(protocol);
}
