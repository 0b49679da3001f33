#include "runtimes/gateway/gateway.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "runtimes/attempt/call_message.h"
#include "runtimes/attempt/gateway_link.h"
#include "runtimes/channel/streams.h"
#include "runtimes/gateway/confine.h"
#include "runtimes/gateway/connection.h"
#include "runtimes/gateway/fetch.h"

enum { WIND_DOWN_MS = 250, WIND_DOWN_CALLS_MS = 4000, THREADS_MAX = 2 * STREAMS_MAX };

struct gateway {
    struct channel channel;
    struct streams streams;
    struct rules *rules;
    struct ledger *ledger;
    struct call_ledger *calls;
};

static bool read_orders(struct gateway *gateway, struct error *err)
{
    OWNED(buffer) struct buffer fields = {0};
    for (struct frame frame = {0}; frame.type != FRAME_BOOT;) {
        if (!channel_await(&gateway->channel, -1, NEVER_MS, &frame, err))
            return error_set(err, "the gateway got no orders");
        buffer_append(&fields, frame.payload, frame.size);
    }
    gateway->rules = rules_load(fields_text(&fields, "orders"), fields_text(&fields, "policy"), err);
    gateway->ledger = gateway->rules ? ledger_new(gateway->rules, err) : NULL;
    return gateway->ledger;
}

/* A url input. */

static bool send_content(void *context, const void *data, size_t size, struct error *err)
{
    channel_send(context, FRAME_STREAM_DATA, 0, data, size);
    return channel_flush(context) || error_set(err, "the host has gone");
}

static bool serve_url(struct gateway *gateway, struct error *err)
{
    /* The host gets nothing until it is whole, since a retry starts again from the first byte. */
    OWNED_FD int file_fd = memfd_create("download", MFD_CLOEXEC);
    if (file_fd < 0)
        return error_errno(err, "making room for the download");
    OWNED(buffer) struct buffer final_url = {0};
    if (!fetch_run(gateway->rules, gateway->ledger, gateway->channel.in_fd, file_fd, &final_url, err))
        return false;
    ledger_send(gateway->ledger, &gateway->channel);
    if (lseek(file_fd, 0, SEEK_SET) < 0)
        return error_errno(err, "reading the download");
    if (!fd_stream(file_fd, send_content, &gateway->channel, err))
        return false;
    channel_send(&gateway->channel, FRAME_STREAM_END, 0, final_url.data, final_url.size);
    return true;
}

/* A job. Each stream is one end of a socket pair, whose other end a thread serves in straight-line code. */

/* What a connection's thread owns. */
struct visit {
    struct connection connection;
    struct port port; /* for a connection to a name, which has no port of the rules' */
};

static void *connection_thread(void *context)
{
    struct visit *visit = context;
    struct ledger *ledger = visit->connection.ledger;
    connection_serve(&visit->connection);
    close(visit->connection.fd);
    free(visit);
    ledger_leave(ledger);
    return NULL;
}

/* The stream's end of the pair, or -1. */
static int start_connection(struct gateway *gateway, const struct port *port, uint32_t stream)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    OWNED_FD int near_fd = pair[0];
    int64_t count = ledger_enter(gateway->ledger);
    struct visit *visit = xcalloc(1, sizeof(*visit));
    *visit = (struct visit){{gateway->rules, gateway->ledger, port->purpose == PORT_NAMED ? &visit->port : port,
                             pair[1], gateway->calls, stream},
                            *port};
    /* A thread can outlive its stream, so the bound on streams is none on threads. */
    if (count <= THREADS_MAX && fd_set_nonblocking(near_fd) &&
        thread_start(NULL, connection_thread, visit, IGNORED_ERROR))
        return TAKE_FD(near_fd);
    free(visit);
    close(pair[1]);
    ledger_leave(gateway->ledger);
    return -1;
}

static void take_stream_frame(struct gateway *gateway, const struct frame *frame)
{
    if (frame->type != FRAME_STREAM_OPEN) {
        streams_receive(&gateway->streams, frame);
        return;
    }
    int number = streams_offered(&gateway->streams, frame);
    OWNED_MEMORY char *name = streams_offered_name(frame);
    struct port named = {.purpose = PORT_NAMED};
    struct error err;
    bool is_name = name && endpoint_make(name, number ? number : 1, &named.forward, &err);
    if (!number && is_name && !rules_check_host(gateway->rules, &named.forward, &err))
        ledger_turn_down(gateway->ledger, named.forward.host, &err);
    if (!number)
        return;
    const struct port *port = is_name ? &named : name ? NULL : rules_port(gateway->rules, number);
    int fd = port ? start_connection(gateway, port, frame->stream) : -1;
    if (fd < 0)
        ledger_note(gateway->ledger, EVENT_REFUSED, "a connection to port %d: %s", number,
                    port ? "the gateway can serve no more at once" : "the gateway does not offer it");
    streams_accept(&gateway->streams, frame, fd);
}

/* False when it is time to stop. */
static bool take_frames(struct gateway *gateway)
{
    struct frame frame;
    enum frame_status status;
    while ((status = channel_next(&gateway->channel, &frame)) == FRAME_FOUND) {
        if (!frame_is_stream(frame.type))
            return false;
        take_stream_frame(gateway, &frame);
    }
    return status == FRAME_MISSING && !gateway->channel.closed;
}

static bool await_activity(struct gateway *gateway)
{
    struct channel *channel = &gateway->channel;
    /* Only a guest that sends without reading can build such a backlog. */
    bool listening = channel->outgoing.size < GATEWAY_BACKLOG_BYTES;
    struct pollfd fds[2 + STREAMS_MAX] = {
        {.fd = channel->in_fd, .events = (short)((listening ? POLLIN : 0) | (channel->outgoing.size ? POLLOUT : 0))},
        {.fd = ledger_fd(gateway->ledger), .events = POLLIN},
    };
    size_t stream_count = streams_poll_set(&gateway->streams, fds + 2);
    if (TEMP_FAILURE_RETRY(poll(fds, 2 + stream_count, -1)) < 0)
        return false;
    if (fds[0].revents & ~POLLOUT)
        channel_read(channel);
    if (fds[1].revents)
        ledger_send(gateway->ledger, channel);
    streams_serve(&gateway->streams, fds + 2, stream_count);
    return true;
}

/* Gives the threads a moment to pass on the job's last bytes, and to note how they ended. */
static void wind_down(struct gateway *gateway)
{
    streams_cleanup(&gateway->streams);
    int64_t began_ms = clock_steady_ms();
    struct pollfd entry = {.fd = ledger_fd(gateway->ledger), .events = POLLIN};
    while (ledger_connections(gateway->ledger)) {
        int64_t patience_ms = call_ledger_is_open(gateway->calls) ? WIND_DOWN_CALLS_MS : WIND_DOWN_MS;
        if (poll(&entry, 1, clock_poll_timeout(began_ms + patience_ms)) <= 0)
            break;
        ledger_send(gateway->ledger, &gateway->channel);
    }
    ledger_sum_up(gateway->ledger);
}

static bool serve_job(struct gateway *gateway)
{
    gateway->calls = call_ledger_new(gateway->rules, gateway->ledger, GATEWAY_CALLS_FD);
    channel_send(&gateway->channel, FRAME_READY, 0, "", 0);
    while (take_frames(gateway) && channel_write(&gateway->channel) && await_activity(gateway))
        continue;
    wind_down(gateway);
    return true;
}

static void send_fault(struct channel *channel, const struct error *err)
{
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "kind", "%d", err->kind);
    fields_add(&fields, "message", "%s", err->message);
    channel_send(channel, FRAME_FAULT, 0, fields.data, fields.size);
}

static void gateway_cleanup(struct gateway *gateway)
{
    channel_cleanup(&gateway->channel);
    if (gateway->ledger && ledger_connections(gateway->ledger))
        return; /* threads still use the rest */
    call_ledger_free(gateway->calls);
    ledger_free(gateway->ledger);
    rules_free(gateway->rules);
}

bool gateway_run(int channel_fd)
{
    OWNED(gateway) struct gateway gateway = {.channel = {.in_fd = channel_fd, .out_fd = channel_fd}};
    gateway.streams.channel = &gateway.channel;
    struct error err;
    bool served = read_orders(&gateway, &err) && gateway_confine(&err) &&
                  (gateway.rules->url ? serve_url(&gateway, &err) : serve_job(&gateway));
    if (gateway.ledger)
        ledger_send(gateway.ledger, &gateway.channel);
    if (!served)
        send_fault(&gateway.channel, &err);
    return channel_flush(&gateway.channel) && served;
}
