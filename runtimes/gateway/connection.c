#include "runtimes/gateway/connection.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "jobs/base/files.h"
#include "runtimes/gateway/exchange.h"
#include "runtimes/gateway/socks.h"

#define UNREADABLE "an unreadable request"

static bool check_limits(const struct connection *connection, struct error *err)
{
    if (connection->surplus)
        return error_invalid(err,
                             "the job has as many connections open as the policy's network.max_connections, %" PRId64,
                             connection->rules->max_connections);
    return ledger_check_bytes(connection->ledger, err);
}

/* Tunnels. */

/* Connects and notes the decision. -1 on failure. */
static int open_tunnel(const struct connection *connection, struct dial *dial, const struct endpoint *endpoint,
                       const char *way, struct error *err)
{
    struct endpoint_text place = endpoint_text(endpoint, 0);
    int server_fd = check_limits(connection, err) ? dial_connect(dial, endpoint, err) : -1;
    if (server_fd < 0)
        ledger_turn_down(connection->ledger, place.text, err);
    else
        ledger_note(connection->ledger, EVENT_ALLOWED, "%s %s at %s", way, place.text, dial_address(dial));
    return server_fd;
}

static void run_tunnel(const struct connection *connection, int server_fd, const struct buffer *early)
{
    tunnel_run(&(struct tunnel){.client_fd = connection->fd,
                                .server_fd = server_fd,
                                .early = {[TO_SERVER] = early},
                                .half_closed_limit_ms = HALF_CLOSED_LIMIT_MS,
                                .meter = ledger_spend,
                                .context = connection->ledger});
}

static void serve_forward(const struct connection *connection, struct dial *dial)
{
    struct error err;
    int server_fd = open_tunnel(connection, dial, &connection->port->forward, "forward", &err);
    if (server_fd >= 0)
        run_tunnel(connection, server_fd, NULL);
}

static enum socks_reply socks_failure(const struct dial *dial, const struct error *err)
{
    return err->kind == ERROR_INVALID      ? SOCKS_NOT_ALLOWED
           : dial->failure == ECONNREFUSED ? SOCKS_CONNECTION_REFUSED
           : dial->failure == ENETUNREACH  ? SOCKS_NETWORK_UNREACHABLE
                                           : SOCKS_HOST_UNREACHABLE;
}

static void serve_socks(const struct connection *connection, struct dial *dial)
{
    struct error err;
    struct endpoint endpoint;
    if (!socks_read_request(connection->fd, &endpoint, &err)) {
        if (err.kind == ERROR_INVALID)
            ledger_turn_down(connection->ledger, UNREADABLE, &err);
        return;
    }
    int server_fd = open_tunnel(connection, dial, &endpoint, "SOCKS", &err);
    if (server_fd < 0)
        socks_answer(connection->fd, socks_failure(dial, &err));
    else if (socks_answer(connection->fd, SOCKS_CONNECTED))
        run_tunnel(connection, server_fd, NULL);
}

/* HTTP. */

/* The message is in the status line too, which is all that most clients show of a failed CONNECT. */
static void answer(const struct connection *connection, int status, const struct error *err)
{
    OWNED_MEMORY char *text = xstrdup(err->message);
    for (char *c = text; *c; c++)
        if (!isprint((unsigned char)*c))
            *c = '?';
    OWNED_MEMORY char *response = xasprintf("HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                                            "Connection: close\r\n\r\n%s\n",
                                            status, text, strlen(text) + 1, text);
    write_all(connection->fd, response, strlen(response));
}

static void answer_turned_down(const struct connection *connection, const struct dial *dial, const struct error *err)
{
    int failed = dial->failure == ETIMEDOUT ? HTTP_STATUS_GATEWAY_TIMEOUT : HTTP_STATUS_BAD_GATEWAY;
    answer(connection, err->kind == ERROR_INVALID ? HTTP_STATUS_FORBIDDEN : failed, err);
}

static bool answer_unreadable(const struct connection *connection, struct error *err)
{
    ledger_turn_down(connection->ledger, UNREADABLE, err);
    answer(connection, HTTP_STATUS_BAD_REQUEST, err);
    return false;
}

/* Each of these serves one request, and says whether another may follow. */

static bool serve_connect(const struct connection *connection, struct dial *dial, const struct http_reader *client)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    struct error err;
    struct endpoint endpoint;
    if (!endpoint_parse(buffer_text(&client->message.target), 0, &endpoint, &err))
        return answer_unreadable(connection, &err);
    int server_fd = open_tunnel(connection, dial, &endpoint, "CONNECT", &err);
    if (server_fd < 0)
        answer_turned_down(connection, dial, &err);
    else if (write_all(connection->fd, established, strlen(established)))
        run_tunnel(connection, server_fd, &client->unread);
    return false;
}

static bool turn_down(const struct connection *connection, const struct dial *dial, const char *place, bool answered,
                      struct error *err)
{
    ledger_turn_down(connection->ledger, place, err);
    if (!answered)
        answer_turned_down(connection, dial, err);
    return false;
}

static bool pass_on(const struct connection *connection, struct exchange *exchange, const char *place)
{
    struct error err;
    if (check_limits(connection, &err) && exchange_run(exchange, &err))
        return exchange->reusable;
    return turn_down(connection, exchange->dial, place, exchange->answered, &err);
}

static bool serve_plain(const struct connection *connection, struct dial *dial, struct http_reader *client)
{
    struct error err;
    struct exchange exchange = {.client = client, .dial = dial, .ledger = connection->ledger};
    if (!url_parse(buffer_text(&client->message.target), &exchange.url, &err))
        return answer_unreadable(connection, &err);
    struct endpoint_text place = endpoint_text(&exchange.url.endpoint, 0);
    OWNED_MEMORY char *label = xasprintf("%s %s", client->message.method, place.text);
    exchange.label = label;
    return pass_on(connection, &exchange, place.text);
}

static bool serve_service(const struct connection *connection, struct dial *dial, struct http_reader *client)
{
    const struct service *service = connection->port->service;
    const char *method = client->message.method;
    OWNED_MEMORY char *place = xasprintf("service %s", service->name);
    struct error err;
    if (same_text(method, "TRACE") || same_text(method, "CONNECT")) {
        error_invalid(&err, "a service takes no %s request", method);
        return turn_down(connection, dial, place, false, &err);
    }
    OWNED_MEMORY char *path = service_path(service, buffer_text(&client->message.target), &err);
    if (!path)
        return turn_down(connection, dial, place, false, &err);

    OWNED_MEMORY char *label =
        xasprintf("%s %s %.*s", method, place, (int)min64((int64_t)strcspn(path, "?"), 200), path);
    struct exchange exchange = {.client = client,
                                .dial = dial,
                                .ledger = connection->ledger,
                                .url = {service->url.tls, service->url.endpoint, path},
                                .service = service,
                                .label = label};
    return pass_on(connection, &exchange, place);
}

static bool serve_request(const struct connection *connection, struct dial *dial, struct http_reader *client)
{
    struct error err;
    if (!http_read_head(client, &err))
        return err.kind == ERROR_INVALID && answer_unreadable(connection, &err);
    if (connection->port->purpose == PORT_SERVICE)
        return serve_service(connection, dial, client);
    if (same_text(client->message.method, "CONNECT"))
        return serve_connect(connection, dial, client);
    return serve_plain(connection, dial, client);
}

static bool speaks_socks(int fd)
{
    char first;
    return recv(fd, &first, 1, MSG_PEEK) == 1 && first == SOCKS_VERSION;
}

void connection_serve(const struct connection *connection)
{
    OWNED(dial) struct dial dial = {.rules = connection->rules, .client_fd = connection->fd};
    OWNED(http_reader) struct http_reader client = {.fd = connection->fd, .type = HTTP_REQUEST};
    if (connection->port->purpose == PORT_FORWARD)
        serve_forward(connection, &dial);
    else if (connection->port->purpose == PORT_PROXY && speaks_socks(connection->fd))
        serve_socks(connection, &dial);
    else
        while (serve_request(connection, &dial, &client))
            continue;
    dial_cleanup(&dial);
    http_linger(connection->fd);
}
