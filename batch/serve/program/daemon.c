#include "batch/serve/program/daemon.h"

#include <ctype.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "batch/http/body.h"
#include "batch/http/limits.h"
#include "batch/http/router.h"
#include "batch/http/run_code.h"
#include "jobs/base/thread.h"

/* Room beyond the limit for connections that were cut off, and whose threads have yet to end. */
enum { CONNECTIONS_CLOSING_MAX = 256 };
/* A client that is still sending may never see a refusal, so this much of a refused body is read and dropped. */
#define DROPPED_BYTES_MAX MIB
/* libmicrohttpd clears all of it after each request, so every kept connection costs this much. Headers that do not fit
 * get the library's own 431, which is HTML. */
#define CONNECTION_MEMORY_BYTES (HEADERS_BYTES_MAX + 16 * KIB)
#define LAST_REPLIES_MS (5 * SECOND_MS)

struct connection {
    int fd;
    char *token; /* the name of the token whose share it counts in, or NULL */
    bool evicted;
    _Atomic int64_t deadline_ms; /* libmicrohttpd's own time-out starts anew with every byte */
    struct connection *next;
};

struct daemon {
    struct http_server *server;
    struct MHD_Daemon *mhd;

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t exchange_ended;
    struct connection *connections; /* the newest first */
    size_t exchange_count;
};

/* A request and its reply. */
struct exchange {
    struct http_call call;
    struct connection *connection;
    const struct route *route; /* NULL once the request is refused */
    struct strings arguments;  /* name, value, name, value... */
    struct http_body body;
    size_t dropped_bytes;
    size_t sent_bytes; /* of what the reply's `body` holds now */
};

/* Tokens never hold all the places, so a full server always has a connection without one. */
static void evict_if_full(struct daemon *daemon)
{
    struct connection *oldest = NULL;
    size_t count = 0;
    for (struct connection *connection = daemon->connections; connection; connection = connection->next) {
        count += !connection->evicted;
        if (!connection->token && !connection->evicted)
            oldest = connection;
    }
    if (count < CONNECTIONS_MAX || !oldest)
        return;
    oldest->evicted = true;
    shutdown(oldest->fd, SHUT_RDWR);
}

/* Counts the connection in the share of its request's token, if there is one. False if that share is used up. */
static bool take_share(struct daemon *daemon, struct connection *connection, const struct bearer *bearer,
                       struct error *err)
{
    const char *token = bearer ? bearer->token.name : NULL;
    LOCKED(&daemon->lock);
    if (token && same_text(connection->token, token))
        return true;
    free(TAKE(connection->token));
    if (!token)
        return true;
    size_t held = 0, unused = TOKEN_CONNECTIONS_MAX;
    for (const struct connection *other = daemon->connections; other; other = other->next) {
        held += same_text(other->token, token);
        unused -= other->token != NULL;
    }
    if (held >= unused)
        return error_transient(err, "this token has %zu connections open, which is its share; try again soon", held);
    connection->token = xstrdup(token);
    return true;
}

static void on_connection(void *context, struct MHD_Connection *mhd, void **own,
                          enum MHD_ConnectionNotificationCode code)
{
    struct daemon *daemon = context;
    LOCKED(&daemon->lock);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct connection *connection = xcalloc(1, sizeof(*connection));
        connection->fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        evict_if_full(daemon);
        connection->deadline_ms = clock_steady_ms() + HEADERS_MS;
        connection->next = daemon->connections;
        *own = daemon->connections = connection;
    } else if (*own) {
        struct connection **link = &daemon->connections;
        while (*link != *own)
            link = &(*link)->next;
        free((*link)->token);
        *link = (*link)->next;
        free(TAKE(*own));
    }
}

void daemon_cut_slow_clients(struct daemon *daemon)
{
    const int64_t now_ms = clock_steady_ms();
    LOCKED(&daemon->lock);
    for (const struct connection *connection = daemon->connections; connection; connection = connection->next)
        if (now_ms > connection->deadline_ms)
            shutdown(connection->fd, SHUT_RDWR);
}

static int64_t transfer_ms(size_t size)
{
    return (int64_t)size * SECOND_MS / TRANSFER_BYTES_A_SECOND;
}

/* Gives the client the time for what the reply's `body` holds, and what it has left of its slack. */
static void allow_for_reply(struct exchange *exchange, int64_t slack_ms)
{
    exchange->connection->deadline_ms =
        clock_steady_ms() + min64(slack_ms, TRANSFER_SLACK_MS) + transfer_ms(exchange->call.reply.body.size);
}

static ssize_t on_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct exchange *exchange = context;
    struct http_reply *reply = &exchange->call.reply;
    if (exchange->sent_bytes == reply->body.size) {
        struct error err;
        exchange->sent_bytes = 0;
        buffer_resize(&reply->body, 0);
        const int64_t slack_ms = atomic_exchange(&exchange->connection->deadline_ms, NEVER_MS) - clock_steady_ms();
        bool more = reply->next(&exchange->call, reply->context, &reply->body, &err);
        allow_for_reply(exchange, slack_ms);
        if (!more && err.kind == ERROR_SYSTEM)
            notice("%s %s: %s", exchange->call.method, exchange->call.path, err.message);
        if (!more || !reply->body.size)
            return more ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t size = (size_t)min64((int64_t)room, (int64_t)(reply->body.size - exchange->sent_bytes));
    memcpy(out, reply->body.data + exchange->sent_bytes, size);
    exchange->sent_bytes += size;
    return (ssize_t)size;
}

static enum MHD_Result send_reply(struct exchange *exchange, struct MHD_Connection *mhd)
{
    struct http_reply *reply = &exchange->call.reply;
    run_code_adapt_refusal(&exchange->call);
    http_reply_finish(&exchange->call);
    allow_for_reply(exchange, TRANSFER_SLACK_MS);
    struct MHD_Response *response =
        reply->next ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 16 * KIB, on_stream, exchange, NULL)
                    : MHD_create_response_from_buffer(reply->body.size, reply->body.data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    for (size_t i = 0; i < reply->headers.count; i += 2)
        MHD_add_response_header(response, reply->headers.items[i], reply->headers.items[i + 1]);
    enum MHD_Result queued = MHD_queue_response(mhd, reply->status, response);
    MHD_destroy_response(response);
    return queued;
}

/* A header that is repeated becomes a list, as HTTP has it. */
static enum MHD_Result add_header(void *headers, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind;
    OWNED_MEMORY char *key = xstrdup(name);
    for (char *letter = key; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    const char *earlier = json_text_at(headers, key);
    OWNED_MEMORY char *text = xasprintf("%s%s%s", earlier ? earlier : "", earlier ? ", " : "", value ? value : "");
    json_object_set_new(headers, key, json_lossy_text(text));
    return MHD_YES;
}

static enum MHD_Result add_argument(void *arguments, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind;
    if (*name)
        strings_add_all(arguments, name, value ? value : "");
    return MHD_YES;
}

static struct exchange *exchange_new(struct daemon *daemon, struct MHD_Connection *mhd, const char *method,
                                     const char *path)
{
    struct exchange *exchange = xcalloc(1, sizeof(*exchange));
    exchange->connection = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    exchange->call = http_call_make(daemon->server, method, path, exchange->connection->fd);
    MHD_get_connection_values(mhd, MHD_HEADER_KIND, add_header, exchange->call.headers);
    MHD_get_connection_values(mhd, MHD_GET_ARGUMENT_KIND, add_argument, &exchange->arguments);
    LOCKED(&daemon->lock);
    daemon->exchange_count++;
    return exchange;
}

static void on_completed(void *context, struct MHD_Connection *mhd, void **own, enum MHD_RequestTerminationCode code)
{
    (void)mhd, (void)code;
    struct daemon *daemon = context;
    OWNED_MEMORY struct exchange *exchange = TAKE(*own);
    if (!exchange)
        return;
    exchange->connection->deadline_ms = clock_steady_ms() + (exchange->call.bearer ? KEEP_ALIVE_MS : HEADERS_MS);
    http_call_cleanup(&exchange->call);
    http_body_cleanup(&exchange->body);
    strings_cleanup(&exchange->arguments);
    LOCKED(&daemon->lock);
    daemon->exchange_count--;
    pthread_cond_signal(&daemon->exchange_ended);
}

static void refuse(struct exchange *exchange, unsigned status, const struct error *err)
{
    http_reply_error(&exchange->call, status, err);
    http_body_cleanup(&exchange->body);
    exchange->route = NULL;
}

static enum MHD_Result on_headers(struct daemon *daemon, struct exchange *exchange, struct MHD_Connection *mhd)
{
    struct http_call *call = &exchange->call;
    const char *length = http_call_header(call, "content-length");
    const uint64_t size = length ? strtoull(length, NULL, 10) : 0;
    struct error err;
    exchange->connection->deadline_ms = NEVER_MS;
    const bool too_long =
        MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size > HEADERS_BYTES_MAX;
    if (!too_long)
        exchange->route = router_admit(call, &exchange->arguments);
    if (!take_share(daemon, exchange->connection, call->bearer, &err)) {
        refuse(exchange, 503, &err);
        http_reply_header(call, "Connection", "close");
    } else if (too_long) {
        error_as(&err, CODE_TOO_LARGE, "the request's URL and headers are larger than %s, which is the limit",
                 size_text(HEADERS_BYTES_MAX).text);
        refuse(exchange, 431, &err);
    } else if (exchange->route && !router_check_size(exchange->route, size, &err)) {
        refuse(exchange, 0, &err);
    }
    exchange->connection->deadline_ms = clock_steady_ms() + TRANSFER_SLACK_MS;
    bool at_once = !exchange->route && (size > DROPPED_BYTES_MAX || http_call_header(call, "expect"));
    return at_once ? send_reply(exchange, mhd) : MHD_YES;
}

/* No reply can be sent in the middle of a body. */
static enum MHD_Result on_body(struct exchange *exchange, const char *data, size_t size)
{
    struct connection *connection = exchange->connection;
    struct error err;
    if (!exchange->route)
        return (exchange->dropped_bytes += size) <= DROPPED_BYTES_MAX ? MHD_YES : MHD_NO;
    connection->deadline_ms = min64(connection->deadline_ms + transfer_ms(size), clock_steady_ms() + TRANSFER_SLACK_MS);
    if (!router_check_size(exchange->route, exchange->body.size + size, &err) ||
        !http_body_add(&exchange->body, exchange->call.server->config->tmp_folder, data, size, &err))
        refuse(exchange, 0, &err);
    return MHD_YES;
}

static enum MHD_Result on_end(struct exchange *exchange, struct MHD_Connection *mhd)
{
    struct http_call *call = &exchange->call;
    struct error err;
    exchange->connection->deadline_ms = NEVER_MS;
    call->body_size = exchange->body.size;
    if (exchange->route && !(call->body = http_body_finish(&exchange->body, &err)))
        refuse(exchange, 0, &err);
    if (exchange->route)
        router_answer(call, exchange->route);
    return send_reply(exchange, mhd);
}

static enum MHD_Result on_request(void *daemon, struct MHD_Connection *mhd, const char *path, const char *method,
                                  const char *version, const char *data, size_t *size, void **own)
{
    (void)version;
    if (!*own) {
        *own = exchange_new(daemon, mhd, method, path);
        return on_headers(daemon, *own, mhd);
    }
    const size_t taken = *size;
    *size = 0;
    return taken ? on_body(*own, data, taken) : on_end(*own, mhd);
}

struct daemon *daemon_start(struct http_server *server, int listen_fd, const char *certificate, const char *key,
                            struct error *err)
{
    OWNED_MEMORY struct daemon *daemon = xcalloc(1, sizeof(*daemon));
    *daemon = (struct daemon){server, .lock = PTHREAD_MUTEX_INITIALIZER, .exchange_ended = PTHREAD_COND_INITIALIZER};
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listen_fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX + CONNECTIONS_CLOSING_MAX, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, MIB, NULL},
        {certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    daemon->mhd = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | (certificate ? MHD_USE_TLS : 0), 0,
        NULL, NULL, on_request, daemon, MHD_OPTION_ARRAY, options, MHD_OPTION_NOTIFY_CONNECTION, on_connection, daemon,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, daemon, MHD_OPTION_END);
    if (daemon->mhd)
        return TAKE(daemon);
    if (certificate)
        error_invalid(err, "cannot start TLS; --tls-cert and --tls-key must be a PEM certificate and its own key, "
                           "with no passphrase");
    else
        error_errno(err, "cannot start the server");
    return NULL;
}

static void await_replies(struct daemon *daemon)
{
    const int64_t deadline_ms = clock_steady_ms() + LAST_REPLIES_MS;
    LOCKED(&daemon->lock);
    while (daemon->exchange_count && clock_steady_ms() < deadline_ms)
        thread_wait(&daemon->exchange_ended, &daemon->lock, deadline_ms);
}

void daemon_stop(struct daemon *daemon)
{
    await_replies(daemon);
    MHD_stop_daemon(daemon->mhd);
    free(daemon);
}
