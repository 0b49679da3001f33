#include "runtimes/docker_guard/client.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/text.h"
#include "runtimes/docker_guard/daemon.h"
#include "runtimes/gateway/http.h"
#include "runtimes/gateway/tunnel.h"

enum { JSON_MAX_BYTES = 1024 * 1024 };

/* One request on its way through. */
struct exchange {
    const struct guard_settings *settings;
    struct http_reader *client;
    struct allowed_call allowed;
    bool missing; /* its subject does not exist */
    char *json;   /* the body for the daemon, or NULL */
    struct http_reader daemon;
};

static void exchange_cleanup(struct exchange *exchange)
{
    allowed_call_cleanup(&exchange->allowed);
    free(exchange->json);
    fd_cleanup(&exchange->daemon.fd);
    http_reader_cleanup(&exchange->daemon);
}

/* Answers as the daemon does, so that the docker command shows the message. */
static void answer(const struct http_reader *client, int status, const char *message)
{
    OWNED(json) json_t *object = json_pack("{so}", "message", json_lossy_text(message));
    OWNED_MEMORY char *body = json_compact(object);
    http_answer(client->fd, status, message, "application/json", body);
}

static bool refuse(const struct guard_settings *settings, const struct http_reader *client, const struct error *err)
{
    const struct http_message *request = &client->message;
    bool refused = err->kind == ERROR_INVALID;
    const char *target = buffer_text(&request->target);
    OWNED_MEMORY char *message = xasprintf("docker-guard %s %s %.*s: %s", refused ? "refused" : "could not pass on",
                                           request->method ? request->method : "the request",
                                           (int)min64((int64_t)strcspn(target, "?"), 200), target, err->message);
    OWNED(buffer) struct buffer line = {0};
    text_append_inert(&line, message, strlen(message), false);
    settings->log(line.data);
    answer(client, refused ? HTTP_STATUS_FORBIDDEN : HTTP_STATUS_BAD_GATEWAY, line.data);
    return false;
}

/* Judging. */

static bool read_whole_body(struct http_reader *client, struct error *err)
{
    while (!client->message.complete && client->message.body.size <= JSON_MAX_BYTES)
        if (!http_read_more(client, err))
            return false;
    return client->message.body.size <= JSON_MAX_BYTES || error_invalid(err, "the body is larger than 1M");
}

static json_t *admit_container(const struct exchange *exchange, struct error *err)
{
    OWNED(strings) struct strings volumes = {0};
    OWNED(json) json_t *body = guard_container_body(exchange->settings, &exchange->client->message.body, &volumes, err);
    for (size_t i = 0; body && i < volumes.count; i++)
        if (!daemon_claim_volume(exchange->settings, volumes.items[i], err))
            return NULL;
    return TAKE(body);
}

static bool admit_body(struct exchange *exchange, struct error *err)
{
    const struct http_message *request = &exchange->client->message;
    enum payload payload = exchange->allowed.payload;
    if (payload == PAYLOAD_TAR)
        return true;
    if (!read_whole_body(exchange->client, err))
        return false;
    if (payload == PAYLOAD_STREAM && !http_header(request, "Upgrade"))
        return error_invalid(err, "an attach must ask for an upgrade");
    if (payload == PAYLOAD_NONE || payload == PAYLOAD_STREAM)
        return !request->body.size || error_invalid(err, "this call takes no body");
    OWNED(json) json_t *body = admit_container(exchange, err);
    exchange->json = body ? json_compact(body) : NULL;
    return body;
}

static bool admit(struct exchange *exchange, struct error *err)
{
    const struct http_message *request = &exchange->client->message;
    return guard_judge(exchange->settings, request->method, buffer_text(&request->target), &exchange->allowed, err) &&
           admit_body(exchange, err) &&
           daemon_check_subject(exchange->settings, &exchange->allowed, &exchange->missing, err);
}

/* Passing on. */

/* Copies a body as it arrives, and stops when its receiver goes: a wait can be silent for hours. */
static bool copy_body(struct http_reader *from, int to_fd, bool chunked)
{
    struct http_message *message = &from->message;
    struct error err;
    for (;;) {
        if (!http_write_body(to_fd, chunked, buffer_text(&message->body), message->body.size))
            return false;
        buffer_consume(&message->body, message->body.size);
        if (message->complete)
            return http_end_body(to_fd, chunked);
        struct pollfd fds[] = {{.fd = from->fd, .events = POLLIN}, {.fd = to_fd}};
        if (!from->unread.size && (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) < 0 || fds[1].revents))
            return false;
        if (!http_read_more(from, &err))
            return false;
    }
}

/* The content type is ours: the daemon would read a form in the body as more parameters. */
static void describe_payload(const struct exchange *exchange, struct buffer *head)
{
    if (exchange->allowed.payload == PAYLOAD_STREAM) {
        buffer_add(head, "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n");
        return;
    }
    buffer_add(head, "Connection: close\r\n");
    if (exchange->allowed.payload == PAYLOAD_TAR)
        buffer_add(head, "Content-Type: application/x-tar\r\nTransfer-Encoding: chunked\r\n\r\n");
    else if (exchange->json)
        buffer_printf(head, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s", strlen(exchange->json),
                      exchange->json);
    else
        buffer_add(head, "Content-Length: 0\r\n\r\n");
}

static bool ask_daemon(struct exchange *exchange, struct error *err)
{
    const struct allowed_call *allowed = &exchange->allowed;
    struct http_reader *daemon = &exchange->daemon;
    daemon->expect_no_body = same_text(allowed->method, "HEAD");
    daemon->fd = daemon_connect(exchange->settings, err);
    if (daemon->fd < 0)
        return false;

    OWNED(buffer) struct buffer request = {0};
    buffer_printf(&request, "%s %s%s%s HTTP/1.1\r\nHost: docker\r\n", allowed->method, allowed->before, allowed->name,
                  allowed->after);
    const char *registry_login = http_header(&exchange->client->message, "X-Registry-Auth");
    if (registry_login)
        buffer_printf(&request, "X-Registry-Auth: %s\r\n", registry_login);
    describe_payload(exchange, &request);
    /* After a failure the daemon sees the end, and its answer says what went wrong. */
    if (!write_all(daemon->fd, request.data, request.size) ||
        (allowed->payload == PAYLOAD_TAR && !copy_body(exchange->client, daemon->fd, true)))
        shutdown(daemon->fd, SHUT_WR);
    return http_read_head(daemon, err) || error_set(err, "the Docker daemon gave no answer");
}

/* True when the client's connection can carry another request. */
static bool relay_response(struct exchange *exchange)
{
    const struct http_message *request = &exchange->client->message, *response = &exchange->daemon.message;
    int client_fd = exchange->client->fd;
    bool attach = exchange->allowed.payload == PAYLOAD_STREAM;
    bool upgraded = attach && response->status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    bool reusable = request->keep_alive && request->complete && !attach;
    bool bodiless = upgraded || exchange->daemon.expect_no_body || response->status == HTTP_STATUS_NO_CONTENT ||
                    response->status == HTTP_STATUS_NOT_MODIFIED;
    bool chunked = !bodiless && response->length_bytes < 0 && !request->old;

    OWNED(buffer) struct buffer head = {0};
    buffer_printf(&head, "HTTP/1.1 %d \r\n", response->status);
    for (size_t i = 0; i < response->names.count; i++)
        if (!http_is_hop_header(response->names.items[i]))
            buffer_printf(&head, "%s: %s\r\n", response->names.items[i], response->values.items[i]);
    if (response->length_bytes >= 0)
        buffer_printf(&head, "Content-Length: %" PRId64 "\r\n", response->length_bytes);
    if (chunked)
        buffer_add(&head, "Transfer-Encoding: chunked\r\n");
    buffer_add(&head, upgraded   ? "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n"
                      : reusable ? "\r\n"
                                 : "Connection: close\r\n\r\n");
    if (!write_all(client_fd, head.data, head.size))
        return false;
    if (upgraded)
        tunnel_run(&(struct tunnel){
            .client_fd = client_fd,
            .server_fd = exchange->daemon.fd,
            .early = {[TO_SERVER] = &exchange->client->unread, [TO_CLIENT] = &exchange->daemon.unread},
            .half_closed_limit_ms = -1,
        });
    return (bodiless || copy_body(&exchange->daemon, client_fd, chunked)) && reusable;
}

static bool serve_request(const struct guard_settings *settings, struct http_reader *client)
{
    OWNED(exchange) struct exchange exchange = {.settings = settings, .client = client};
    exchange.daemon = (struct http_reader){.fd = -1, .type = HTTP_RESPONSE};
    struct error err;
    if (!http_read_head(client, &err))
        return err.kind == ERROR_INVALID && refuse(settings, client, &err);
    if (!admit(&exchange, &err) || (!exchange.missing && !ask_daemon(&exchange, &err)))
        return refuse(settings, client, &err);
    if (!exchange.missing)
        return relay_response(&exchange);
    /* It is not passed on, since by then the name could be another's. */
    OWNED_MEMORY char *message = xasprintf(
        "No such %s: %s", exchange.allowed.subject == SUBJECT_VOLUME ? "volume" : "container", exchange.allowed.name);
    answer(client, HTTP_STATUS_NOT_FOUND, message);
    return false;
}

void guard_serve_client(const struct guard_settings *settings, int fd)
{
    OWNED(http_reader) struct http_reader client = {.fd = fd, .type = HTTP_REQUEST};
    while (serve_request(settings, &client))
        continue;
    http_linger(fd);
}
