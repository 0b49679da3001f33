/* JSON-RPC and the Model Context Protocol, in the stateless revision and the handshake ones. It knows nothing of
 * jobs or descriptors. Safe from several threads. */
#pragma once

#include "batch/input/lines.h"
#include "jobs/base/error.h"

#define STATELESS_VERSION "2026-07-28"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* A request that has yet to be answered. */
struct exchange;

/* What HTTP's headers say of a message. NULL for one that is missing. */
struct mirrored {
    const char *version;
    const char *method;
    const char *name;
};

/* Receives the replies and notifications for one message. Its functions are called from any thread, one at a time. */
struct recipient {
    void *context;
    void (*send)(void *context, const json_t *message);
    void (*done)(void *context);     /* nothing more will be sent; may be NULL */
    const struct mirrored *mirrored; /* must agree with the message; NULL where there are no headers */
    enum rpc_code refusal;           /* set by protocol_take if the message reached no method */
};

struct protocol_hooks {
    void *context;
    const char *instructions;
    /* Gets what belongs to no request; may be NULL. */
    const struct recipient *listener;
    /* A new array of definitions. */
    json_t *(*list_tools)(void *context, struct error *err);
    /* Must end the exchange, now or later. The name and the arguments, an object, last until then. */
    void (*call_tool)(void *context, struct exchange *exchange, const char *name, const json_t *arguments);
    /* exchange_cancelled has become true for some exchange. */
    void (*cancelled)(void *context);
};

struct protocol;

struct protocol *protocol_new(const struct protocol_hooks *hooks);
/* Serves one message. The recipient must last until it is done, or is abandoned. */
void protocol_take(struct protocol *protocol, const struct line *line, struct recipient *recipient);
/* Sends the recipient nothing more. With `cancels`, its requests are cancelled too. */
void protocol_abandon(struct protocol *protocol, const struct recipient *recipient, bool cancels);
/* Whether there has been a handshake. */
bool protocol_is_initialised(const struct protocol *protocol);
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
