#include "batch/http/call.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "batch/output/error_output.h"
#include "jobs/base/text.h"

#define RETRY_AFTER_SECONDS "2"

struct http_call http_call_make(struct http_server *server, const char *method, const char *path, int socket_fd)
{
    return (struct http_call){.server = server,
                              .method = same_text(method, "HEAD") ? "GET" : method,
                              .path = path,
                              .headers = json_object(),
                              .body = "",
                              .socket_fd = socket_fd,
                              .stop_fd = -1};
}

static void reply_cleanup(struct http_reply *reply)
{
    if (reply->free_context)
        reply->free_context(reply->context);
    strings_cleanup(&reply->headers);
    buffer_cleanup(&reply->body);
    *reply = (struct http_reply){0};
}

void http_call_cleanup(struct http_call *call)
{
    reply_cleanup(&call->reply);
    json_decref(call->headers);
    free(call->query.values);
    free(call->secret);
    bearer_cleanup(&call->bearer);
    fd_cleanup(&call->stop_fd);
}

struct bearer *http_identify(const struct http_call *call, struct error *err)
{
    struct bearer *bearer = bearer_identify(&call->server->client, call->secret, err);
    if (bearer) {
        bearer->envelope.runtime = call->server->envelope->runtime;
        bearer->envelope.image = call->server->envelope->image;
    }
    return bearer;
}

const char *http_call_header(const struct http_call *call, const char *name)
{
    return json_text_at(call->headers, name);
}

bool http_body_is(const struct http_call *call, const char *type)
{
    const char *given = http_call_header(call, "content-type");
    return given && strcspn(given, "; \t") == strlen(type) && strncasecmp(given, type, strlen(type)) == 0;
}

json_t *http_body_json(const struct http_call *call, struct error *err)
{
    const size_t mark = utf8_bom_size(call->body);
    json_error_t why = {0};
    OWNED(json)
    json_t *body = call->body_size ? json_loadb(call->body + mark, call->body_size - mark, 0, &why) : json_object();
    if (!body)
        error_invalid(err, "the body is not JSON: %s, at line %d, column %d", why.text, why.line, why.column);
    else if (!json_is_object(body))
        error_invalid(err, "the body must be a JSON object");
    return json_is_object(body) ? TAKE(body) : NULL;
}

int http_stop_fd(struct http_call *call)
{
    if (call->stop_fd >= 0)
        return call->stop_fd;
    OWNED_FD int fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(fd, EPOLL_CTL_ADD, call->server->drained_fd, &(struct epoll_event){.events = EPOLLIN}) != 0 ||
        epoll_ctl(fd, EPOLL_CTL_ADD, call->socket_fd, &(struct epoll_event){.events = EPOLLRDHUP}) != 0)
        return call->server->drained_fd; /* then a client's leaving goes unnoticed until the deadline */
    return call->stop_fd = TAKE_FD(fd);
}

bool http_wait(struct http_call *call, struct waiting *waiting, struct error *err)
{
    waiting->stop_fd = http_stop_fd(call);
    if (!client_wait(&call->caller, waiting, err))
        return false;
    /* The token may have been revoked during the wait. */
    OWNED(bearer) struct bearer *bearer = http_identify(call, err);
    return bearer != NULL;
}

bool http_reply_header(struct http_call *call, const char *name, const char *value)
{
    strings_add_all(&call->reply.headers, name, value);
    return true;
}

bool http_reply_bytes(struct http_call *call, unsigned status, const char *type, const void *data, size_t size)
{
    call->reply.status = status;
    buffer_append(&call->reply.body, size ? data : "", size);
    return !type || http_reply_header(call, "Content-Type", type);
}

bool http_reply_text(struct http_call *call, unsigned status, const char *type, const char *text)
{
    return http_reply_bytes(call, status, type, text, strlen(text));
}

bool http_reply_json(struct http_call *call, unsigned status, json_t *record)
{
    record_append_json(&call->reply.body, record);
    json_decref(record);
    return http_reply_text(call, status, "application/json", "\n");
}

static unsigned fitting_status(const struct error *err)
{
    switch (err->code) {
    case CODE_UNAUTHENTICATED:
        return 401;
    case CODE_NOT_PERMITTED:
        return 403;
    case CODE_NOT_FOUND:
        return 404;
    case CODE_TOO_LARGE:
        return 413;
    case CODE_QUOTA_EXCEEDED:
        return 429;
    case CODE_DISK_FULL:
        return 507;
    default:
        return err->kind == ERROR_INVALID ? 400 : err->kind == ERROR_TRANSIENT ? 503 : 500;
    }
}

/* Where the server keeps things is none of a confined caller's business. */
static json_t *discreet_message(const struct error *err, const char *home)
{
    if (err->kind == ERROR_SYSTEM)
        return json_string("the server failed; its log says why");
    OWNED(buffer) struct buffer text = {0};
    const char *rest = err->message;
    for (const char *found; (found = strstr(rest, home)); rest = found + strlen(home))
        buffer_printf(&text, "%.*s$SANDBATCH_HOME", (int)(found - rest), rest);
    buffer_add(&text, rest);
    return json_lossy_text(text.data);
}

bool http_reply_error(struct http_call *call, unsigned status, const struct error *err)
{
    status = status ? status : fitting_status(err);
    reply_cleanup(&call->reply);
    if (err->kind == ERROR_SYSTEM || err->code == CODE_DISK_FULL)
        notice("%s %s: %s", call->method, call->path, err->message);
    /* Basic would have the browser ask for a password at each refresh of a page whose token was removed. */
    const bool refreshing =
        status == 401 && starts_with(call->path, "/page/") && http_call_header(call, "authorization");
    if (status == 401)
        http_reply_header(call, "WWW-Authenticate",
                          refreshing ? "Bearer" : "Basic realm=\"sandbatch\", charset=\"UTF-8\"");
    if (err->kind == ERROR_TRANSIENT)
        http_reply_header(call, "Retry-After", RETRY_AFTER_SECONDS);
    json_t *record = error_record(err);
    if (!call->bearer || call->caller.confined)
        json_object_set_new(record, "message", discreet_message(err, call->server->config->home));
    return http_reply_json(call, status, record);
}

bool http_reply_stream(struct http_call *call, const char *type, http_stream_fn *next, void *context,
                       void (*free_context)(void *context))
{
    call->reply.next = next;
    call->reply.context = context;
    call->reply.free_context = free_context;
    return http_reply_text(call, 200, type, "");
}

static bool has_header(const struct http_reply *reply, const char *name)
{
    for (size_t i = 0; i < reply->headers.count; i += 2)
        if (strcasecmp(reply->headers.items[i], name) == 0)
            return true;
    return false;
}

void http_reply_finish(struct http_call *call)
{
    static const char *const defaults[][2] = {
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
    };
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        if (!has_header(&call->reply, defaults[i][0]))
            http_reply_header(call, defaults[i][0], defaults[i][1]);
}
