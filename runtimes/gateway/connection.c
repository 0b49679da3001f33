#include "runtimes/gateway/connection.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "jobs/base/files.h"
#include "runtimes/gateway/services/call.h"
#include "runtimes/gateway/socks.h"

#define UNREADABLE "an unreadable request"

/* Tunnels. */

/* Connects and notes the decision. -1 on failure. */
static int open_tunnel(const struct connection *connection, struct dial *dial, const struct endpoint *endpoint,
                       const char *way, struct error *err)
{
    struct endpoint_text place = endpoint_text(endpoint, 0);
    int server_fd = ledger_check_bytes(connection->ledger, err) ? dial_connect(dial, endpoint, err) : -1;
    ledger_note_destination(connection->ledger, dial->stream, place.text, server_fd < 0 ? err : NULL);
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

static bool is_forward(const struct port *port)
{
    return port->purpose == PORT_FORWARD || port->purpose == PORT_NAMED;
}

static void serve_forward(const struct connection *connection, struct dial *dial)
{
    struct error err;
    int server_fd = open_tunnel(connection, dial, &connection->port->forward,
                                connection->port->purpose == PORT_NAMED ? "direct" : "forward", &err);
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

static void answer_turned_down(const struct connection *connection, const struct dial *dial, const struct error *err)
{
    http_answer(connection->fd, dial_status(dial, err), err->message, "text/plain", NULL);
}

static bool answer_unreadable(const struct connection *connection, struct error *err)
{
    ledger_turn_down(connection->ledger, UNREADABLE, err);
    http_answer(connection->fd, HTTP_STATUS_BAD_REQUEST, err->message, "text/plain", NULL);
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

static bool serve_plain(const struct connection *connection, struct dial *dial, struct http_reader *client)
{
    struct error err;
    struct exchange exchange = {.client = client, .dial = dial, .ledger = connection->ledger};
    if (!url_parse(buffer_text(&client->message.target), &exchange.url, &err))
        return answer_unreadable(connection, &err);
    struct endpoint_text place = endpoint_text(&exchange.url.endpoint, 0);
    OWNED_MEMORY char *label = xasprintf("%s %s", client->message.method, place.text);
    exchange.label = label;
    if (ledger_check_bytes(connection->ledger, &err) && exchange_run(&exchange, &err))
        return exchange.reusable;
    if (!exchange.connected)
        ledger_note_destination(connection->ledger, dial->stream, place.text, &err);
    ledger_turn_down(connection->ledger, place.text, &err);
    if (!exchange.answered)
        answer_turned_down(connection, dial, &err);
    return false;
}

static bool serve_request(const struct connection *connection, struct dial *dial, struct http_reader *client)
{
    struct error err;
    if (!http_read_head(client, &err))
        return err.kind == ERROR_INVALID && answer_unreadable(connection, &err);
    if (connection->port->purpose == PORT_SERVICE)
        return call_serve(connection->calls, connection->rules, connection->port,
                          &(struct exchange){.client = client, .dial = dial, .ledger = connection->ledger});
    if (same_text(client->message.method, "CONNECT"))
        return serve_connect(connection, dial, client);
    return serve_plain(connection, dial, client);
}

/* Whether the client's next request may keep the seat. An idle connection must not hold up those who wait for one. */
static bool keeps_seat(const struct connection *connection, const struct http_reader *client)
{
    struct pollfd fds[] = {{ledger_queue_fd(connection->ledger), POLLIN, 0}, {connection->fd, POLLIN, 0}};
    return poll(fds, COUNT_OF(fds), client->unread.size ? 0 : -1) >= 0 && !fds[0].revents;
}

/* Serves the client for as long as it keeps its seat, and says whether it may come again. */
static bool serve_seated(const struct connection *connection, struct http_reader *client, bool socks)
{
    OWNED(dial)
    struct dial dial = {.rules = connection->rules, .client_fd = connection->fd, .stream = connection->stream};
    if (is_forward(connection->port))
        serve_forward(connection, &dial);
    else if (socks)
        serve_socks(connection, &dial);
    else
        while (serve_request(connection, &dial, client))
            if (!keeps_seat(connection, client))
                return true;
    return false;
}

void connection_serve(const struct connection *connection)
{
    OWNED(http_reader) struct http_reader client = {.fd = connection->fd, .type = HTTP_REQUEST};
    /* On a forwarded port, the server may be the first to speak. */
    bool client_leads = !is_forward(connection->port);
    for (bool again = true, fresh = true; again; fresh = false) {
        char first = 0;
        if ((client_leads && !client.unread.size && recv(connection->fd, &first, 1, MSG_PEEK) != 1) ||
            !ledger_take_seat(connection->ledger, connection->fd))
            break;
        again = serve_seated(connection, &client,
                             fresh && connection->port->purpose == PORT_PROXY && first == SOCKS_VERSION);
        ledger_give_seat(connection->ledger);
    }
    http_linger(connection->fd);
}
