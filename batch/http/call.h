/* One HTTP request, as its route's handler sees it. Each connection has a thread of its own, so a handler may block. */
#pragma once

#include <stdatomic.h>

#include "batch/client/bearer.h"
#include "batch/client/turns.h"
#include "batch/client/wait.h"
#include "batch/command/command.h"

/* What all requests share. */
struct http_server {
    const struct route *routes;
    const struct config *config;
    const struct envelope *envelope; /* what `serve` pins for everybody: --runtime and --image */
    struct client client;            /* open; the worker's connection, so use it only for what is quick */
    struct client reader;            /* open; a second connection, for what may take a while */
    struct turns submission_turns;
    bool has_worker;
    atomic_bool draining;
    atomic_int begun_replies; /* of /run_code, whose jobs are still queued: too late for a 504, so a drain runs them */
    int drained_fd;           /* readable once the drain has left nothing to wait for */
};

struct http_call;

/* Appends the next bytes of a reply, and may block until there are some. Appending nothing ends the reply. After false
 * the connection is cut, so that the client sees that something is missing. */
typedef bool http_stream_fn(struct http_call *call, void *context, struct buffer *out, struct error *err);

struct http_reply {
    unsigned status;        /* 0 until there is a reply */
    struct strings headers; /* name, value, name, value... */
    struct buffer body;
    http_stream_fn *next; /* gives what follows `body`, or is NULL */
    void *context;
    void (*free_context)(void *context);
};

/* It lasts until its reply has been sent. */
struct http_call {
    struct http_server *server;
    const char *method; /* HEAD is given as GET */
    const char *path;   /* decoded */
    json_t *headers;    /* by their names in lower case */
    /* The query's arguments, checked against the route's table: read them with flag_text, flag_integer and the like. */
    struct invocation query;
    int64_t id;       /* what {id} matched: a job that exists, and that the caller may see */
    int64_t run_id;   /* the path's {run}, which may be RUN_LAST and has not been checked */
    const char *rest; /* what {path} matched */
    char name[256];   /* what {name} matched */
    const char *body; /* never NULL, and a NUL follows it */
    size_t body_size;

    char *secret;          /* the token as it was sent, or NULL */
    struct bearer *bearer; /* NULL on a route that needs no token */
    struct caller caller;  /* the token's. Its client is the server's `reader` for a GET, and else `client`. */

    struct http_reply reply;
    int socket_fd;
    int stop_fd; /* see http_stop_fd */
};

/* A handler sets the reply and returns true. If it returns false, the router replies with http_reply_error. */
typedef bool http_handler_fn(struct http_call *call, struct error *err);

struct http_call http_call_make(struct http_server *server, const char *method, const char *path, int socket_fd);
void http_call_cleanup(struct http_call *call);

/* Asks the store whom the call's secret stands for. The caller owns the result, which may outlast the call. */
struct bearer *http_identify(const struct http_call *call, struct error *err);
/* `name` is in lower case. NULL if there is no such header. */
const char *http_call_header(const struct http_call *call, const char *name);
/* Whether Content-Type, less its parameters, is `type`. */
bool http_body_is(const struct http_call *call, const char *type);
/* The body as a JSON object, which the caller owns. An empty body gives {}. */
json_t *http_body_json(const struct http_call *call, struct error *err);

/* Readable once the client has gone away, or the server has drained. The call owns it. */
int http_stop_fd(struct http_call *call);
/* client_wait for the call's caller, with that as `stop_fd`. Hundreds may wait at once: each is woken only when its
 * own job's status changes, at `look_at_ms` if it has a `watch`, and at its deadline. It fails if the token has been
 * removed meanwhile. */
MUST_CHECK bool http_wait(struct http_call *call, struct waiting *waiting, struct error *err);

/* All of these return true, so that a handler can end with one. Unless a reply sets them itself, it gets headers that
 * forbid caching, sniffing, framing and scripts. */
bool http_reply_header(struct http_call *call, const char *name, const char *value);
/* `type` is NULL for no body. */
bool http_reply_bytes(struct http_call *call, unsigned status, const char *type, const void *data, size_t size);
bool http_reply_text(struct http_call *call, unsigned status, const char *type, const char *text);
/* Takes the record (batch/output/record.h). */
bool http_reply_json(struct http_call *call, unsigned status, json_t *record);
/* The command line's JSON error, in place of any earlier reply. A `status` of 0 is the one that fits the error. */
bool http_reply_error(struct http_call *call, unsigned status, const struct error *err);
/* 200, with a body that `next` gives after the handler has returned. `free_context` may be NULL. */
bool http_reply_stream(struct http_call *call, const char *type, http_stream_fn *next, void *context,
                       void (*free_context)(void *context));
/* Adds those headers. */
void http_reply_finish(struct http_call *call);
