#include "batch/mcp/protocol.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/thread.h"

#define META "io.modelcontextprotocol/"
#define LATEST_HANDSHAKE "2025-11-25"
#define WITH_BATCHES "2025-03-26"
enum { SUBSCRIPTIONS_MAX = 64, BATCH_REQUESTS_MAX = 64 };

static const char *const versions[] = {STATELESS_VERSION, LATEST_HANDSHAKE, "2025-06-18", WITH_BATCHES, "2024-11-05"};

/* One message, or one array of them, whose answers go back as one array. */
struct delivery {
    struct recipient *recipient; /* NULL once it is abandoned */
    json_t *answers;             /* NULL unless it is an array */
    size_t holders;
};

struct exchange {
    struct protocol *protocol;
    struct delivery *delivery;
    json_t *id; /* NULL if it could not be read */
    json_t *params;
    bool stateless;
    bool served; /* it has reached its method */
    bool subscription;
    bool hears_of_tools;
    atomic_bool cancelled;
    int64_t progress;
    struct exchange *next;
};

struct protocol {
    struct protocol_hooks hooks;
    const char *_Atomic agreed; /* the handshake's version, once there was one */
    pthread_mutex_t lock;       /* recursive; guards sending, `open` and deliveries */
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

/* The lock must be held, here and in notify. */
static void send_to(const struct recipient *recipient, const json_t *message)
{
    if (recipient)
        recipient->send(recipient->context, message);
}

/* Takes `params`, which may be NULL. */
static void notify(const struct recipient *recipient, const char *method, json_t *params)
{
    OWNED(json) json_t *message = json_pack("{ss ss so*}", "jsonrpc", "2.0", "method", method, "params", params);
    send_to(recipient, message);
}

static void delivery_release(struct protocol *protocol, struct delivery *delivery)
{
    LOCKED(&protocol->lock);
    if (--delivery->holders)
        return;
    if (json_array_size(delivery->answers))
        send_to(delivery->recipient, delivery->answers);
    if (delivery->recipient && delivery->recipient->done)
        delivery->recipient->done(delivery->recipient->context);
    json_decref(delivery->answers);
    free(delivery);
}

/* Over HTTP, stateless requests come from any number of clients, so their ids mean nothing to each other. */
static struct exchange *find_open(struct protocol *protocol, const struct delivery *asker, const json_t *id)
{
    LOCKED(&protocol->lock);
    struct exchange *exchange = asker->recipient->mirrored && !protocol->agreed ? NULL : protocol->open;
    while (exchange && (exchange->cancelled || !json_equal(exchange->id, id)))
        exchange = exchange->next;
    return exchange;
}

static struct exchange *exchange_open(struct protocol *protocol, struct delivery *delivery, json_t *id, json_t *params)
{
    LOCKED(&protocol->lock);
    struct exchange *exchange = xcalloc(1, sizeof(*exchange));
    exchange->protocol = protocol;
    exchange->delivery = delivery;
    exchange->id = is_id(id) ? json_incref(id) : NULL;
    exchange->params = json_incref(params);
    exchange->next = protocol->open;
    delivery->holders++;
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
    struct delivery *delivery = exchange->delivery;
    if (!exchange->served && !delivery->answers && delivery->recipient)
        delivery->recipient->refusal = (enum rpc_code)json_integer_at(value, "code", 0);
    if (!exchange->cancelled && delivery->answers)
        json_array_append(delivery->answers, message);
    else if (!exchange->cancelled)
        send_to(delivery->recipient, message);
    delivery_release(protocol, delivery);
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
    OWNED_MEMORY char *message = FORMAT_ARGUMENTS(format);
    exchange_end(exchange, "error", json_pack("{si so}", "code", code, "message", json_lossy_text(message)));
}

void exchange_progress(struct exchange *exchange, const char *message)
{
    json_t *token = json_object_get(json_object_get(exchange->params, "_meta"), "progressToken");
    LOCKED(&exchange->protocol->lock);
    if (is_id(token) && !exchange->cancelled)
        notify(exchange->delivery->recipient, "notifications/progress",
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
        known_version(asked) && !same_text(asked, STATELESS_VERSION) ? known_version(asked) : LATEST_HANDSHAKE;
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
    notify(exchange->delivery->recipient, "notifications/subscriptions/acknowledged", params);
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

static void refuse_version(struct exchange *exchange, const char *asked)
{
    exchange_end(exchange, "error",
                 json_pack("{si ss s{so so}}", "code", RPC_UNSUPPORTED_VERSION, "message",
                           "Unsupported protocol version", "data", "supported", all_versions(), "requested",
                           json_lossy_text(asked)));
}

/* The header that is missing or at odds with the request, or NULL. Only the stateless revision has such a rule. */
static const char *mismatched_header(const struct exchange *exchange, const char *method, const char *version)
{
    const struct mirrored *said = exchange->delivery->recipient->mirrored;
    if (!said || (!version && !same_text(said->version, STATELESS_VERSION)))
        return NULL;
    if (!same_text(said->version, version))
        return "MCP-Protocol-Version";
    if (!same_text(said->method, method))
        return "Mcp-Method";
    return same_text(method, "tools/call") && !same_text(said->name, name_at(exchange->params, "name")) ? "Mcp-Name"
                                                                                                        : NULL;
}

/* False once it has refused the request. */
static bool read_version(struct exchange *exchange, const char *method)
{
    const json_t *meta = same_text(method, "initialize") ? NULL : json_object_get(exchange->params, "_meta");
    json_t *version = json_object_get(meta, META "protocolVersion");
    const char *header = mismatched_header(exchange, method, json_string_value(version));
    exchange->stateless = version != NULL;
    if (header)
        exchange_refuse(exchange, RPC_HEADER_MISMATCH, "the header %s must say what the body says", header);
    else if (json_is_string(version) && !known_version(json_string_value(version)))
        refuse_version(exchange, json_string_value(version));
    else if (version && (!json_is_string(version) || !json_is_object(json_object_get(meta, META "clientCapabilities"))))
        exchange_refuse(exchange, RPC_INVALID_PARAMS,
                        "_meta needs a string as " META "protocolVersion, and an object as " META "clientCapabilities");
    else
        return true;
    return false;
}

static void serve(struct exchange *exchange, const char *method)
{
    if (!read_version(exchange, method))
        return;
    enum era era = exchange->stateless ? PER_REQUEST : exchange->protocol->agreed ? HANDSHAKEN : OPENING;
    size_t i = 0;
    while (i < COUNT_OF(methods) && !same_text(methods[i].name, method))
        i++;
    exchange->served = i < COUNT_OF(methods) && (methods[i].eras & era);
    if (exchange->served)
        methods[i].serve(exchange);
    else if (i < COUNT_OF(methods) && era != PER_REQUEST)
        exchange_refuse(exchange, RPC_INVALID_PARAMS, "%s needs " META "protocolVersion in _meta%s", method,
                        methods[i].eras & HANDSHAKEN ? ", or an initialize request before it" : "");
    else
        exchange_refuse(exchange, RPC_METHOD_NOT_FOUND, "there is no method \"%.100s\"; this server offers tools",
                        method);
}

/* The lock must be held. */
static void cancel(struct exchange *exchange)
{
    exchange->cancelled = true;
    if (exchange->subscription)
        exchange_answer(exchange, json_object());
}

static void cancel_by_id(struct protocol *protocol, const struct delivery *asker, const json_t *id)
{
    {
        LOCKED(&protocol->lock);
        struct exchange *exchange = find_open(protocol, asker, id);
        if (!exchange)
            return;
        cancel(exchange);
    }
    protocol->hooks.cancelled(protocol->hooks.context);
}

static void take_message(struct protocol *protocol, struct delivery *delivery, const json_t *message)
{
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const char *method = name_at(message, "method");
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return; /* we ask nothing, and answering an answer could go on for ever */
    if (method && !id) {
        if (same_text(method, "notifications/cancelled"))
            cancel_by_id(protocol, delivery, json_object_get(params, "requestId"));
        return;
    }
    bool taken = find_open(protocol, delivery, id) != NULL;
    struct exchange *exchange = exchange_open(protocol, delivery, id, params);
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

static void take_batch(struct protocol *protocol, struct delivery *delivery, const json_t *messages)
{
    delivery->answers = json_array();
    for (size_t i = 0; i < json_array_size(messages); i++)
        take_message(protocol, delivery, json_array_get(messages, i));
}

void protocol_take(struct protocol *protocol, const struct line *line, struct recipient *recipient)
{
    struct delivery *delivery = xcalloc(1, sizeof(*delivery));
    *delivery = (struct delivery){.recipient = recipient, .holders = 1};
    json_error_t problem;
    OWNED(json)
    json_t *message = json_loadb(buffer_text(&line->text), line->text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    OWNED(json) json_t *id = message ? json_incref(json_object_get(message, "id")) : line_salvage_id(line);
    const char *version = recipient->mirrored ? recipient->mirrored->version : NULL;
    size_t batched = same_text(protocol->agreed, WITH_BATCHES) ? json_array_size(message) : 0;
    if (line->excess)
        exchange_refuse(exchange_open(protocol, delivery, id, NULL), RPC_INVALID_REQUEST,
                        "the message is past the limit of %s; send less at a time", line->excess);
    else if (!message)
        exchange_refuse(exchange_open(protocol, delivery, id, NULL), RPC_PARSE_ERROR, "not JSON, at byte %d: %s",
                        problem.position, problem.text);
    else if (version && !known_version(version))
        refuse_version(exchange_open(protocol, delivery, id, NULL), version);
    else if (batched > BATCH_REQUESTS_MAX)
        exchange_refuse(exchange_open(protocol, delivery, NULL, NULL), RPC_INVALID_REQUEST,
                        "a batch holds at most %d messages", BATCH_REQUESTS_MAX);
    else if (batched)
        take_batch(protocol, delivery, message);
    else
        take_message(protocol, delivery, message);
    delivery_release(protocol, delivery);
}

void protocol_abandon(struct protocol *protocol, const struct recipient *recipient, bool cancels)
{
    bool cancelled = false;
    {
        LOCKED(&protocol->lock);
        for (struct exchange *exchange = protocol->open, *next; exchange; exchange = next) {
            next = exchange->next;
            if (exchange->delivery->recipient != recipient)
                continue;
            exchange->delivery->recipient = NULL;
            cancelled |= cancels;
            if (cancels || exchange->subscription)
                cancel(exchange);
        }
    }
    if (cancelled)
        protocol->hooks.cancelled(protocol->hooks.context);
}

bool protocol_is_initialised(const struct protocol *protocol)
{
    return protocol->agreed != NULL;
}

void protocol_tools_changed(struct protocol *protocol)
{
    static const char method[] = "notifications/tools/list_changed";
    LOCKED(&protocol->lock);
    if (protocol->agreed)
        notify(protocol->hooks.listener, method, NULL);
    for (const struct exchange *exchange = protocol->open; exchange; exchange = exchange->next)
        if (exchange->hears_of_tools)
            notify(exchange->delivery->recipient, method, subscription_params(exchange));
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
    free(protocol);
}
