/* JSON-RPC and the Model Context Protocol, in the stateless revision and the handshake ones. It knows nothing of
 * jobs or descriptors. One thread feeds it; an exchange may be answered from any. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* A request that has yet to be answered. */
struct exchange;

struct protocol_hooks {
    void *context;
    const char *instructions;
    /* Called from any thread that answers, one at a time. */
    void (*send)(void *context, const json_t *message);
    /* A new array of definitions. */
    json_t *(*list_tools)(void *context, struct error *err);
    /* Must end the exchange, now or later. The name and the arguments, an object, last until then. */
    void (*call_tool)(void *context, struct exchange *exchange, const char *name, const json_t *arguments);
    /* exchange_cancelled has become true for some exchange. */
    void (*cancelled)(void *context);
};

struct protocol;

struct protocol *protocol_new(const struct protocol_hooks *hooks);
void protocol_feed(struct protocol *protocol, const char *data, size_t size);
/* Tells whoever listens that the list of tools has changed. */
void protocol_tools_changed(struct protocol *protocol);
/* Ends the subscriptions. Every call must have been answered. */
void protocol_free(struct protocol *protocol);
DEFINE_OWNED(protocol, struct protocol, protocol_free)

/* Each of these two ends and frees the exchange; nothing is sent for a cancelled one. The first takes `result`. */
void exchange_answer(struct exchange *exchange, json_t *result);
void exchange_refuse(struct exchange *exchange, enum rpc_code code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Does nothing unless the client asked for progress. */
void exchange_progress(struct exchange *exchange, const char *message);
bool exchange_cancelled(const struct exchange *exchange);
