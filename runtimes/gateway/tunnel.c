#include "runtimes/gateway/tunnel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 128 * 1024 };

struct flow {
    int from_fd;
    int to_fd;
    struct buffer waiting;
    bool ended;
};

static void flow_cleanup(struct flow *flow)
{
    buffer_cleanup(&flow->waiting);
}

static bool metered(const struct tunnel *tunnel, enum direction direction, size_t size)
{
    return !tunnel->meter || tunnel->meter(tunnel->context, direction, size);
}

/* Moves what can be moved without waiting. False when the meter says stop. */
static bool advance(const struct tunnel *tunnel, enum direction direction, struct flow *flow)
{
    if (flow->ended)
        return true;
    if (!flow->waiting.size) {
        ssize_t got = recv(flow->from_fd, buffer_reserve(&flow->waiting, READ_BYTES), READ_BYTES, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            return true;
        if (got <= 0) {
            shutdown(flow->to_fd, SHUT_WR);
            flow->ended = true;
            return true;
        }
        if (!metered(tunnel, direction, (size_t)got))
            return false;
        buffer_resize(&flow->waiting, (size_t)got);
    }
    ssize_t sent = send(flow->to_fd, flow->waiting.data, flow->waiting.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        buffer_consume(&flow->waiting, (size_t)sent);
    else
        flow->ended = errno != EAGAIN;
    return true;
}

static struct pollfd awaited(const struct flow *flow)
{
    if (flow->ended)
        return (struct pollfd){.fd = -1};
    return flow->waiting.size ? (struct pollfd){.fd = flow->to_fd, .events = POLLOUT}
                              : (struct pollfd){.fd = flow->from_fd, .events = POLLIN};
}

void tunnel_run(const struct tunnel *tunnel)
{
    OWNED(flow) struct flow up = {.from_fd = tunnel->client_fd, .to_fd = tunnel->server_fd};
    OWNED(flow) struct flow down = {.from_fd = tunnel->server_fd, .to_fd = tunnel->client_fd};
    struct flow *flows[] = {[TO_SERVER] = &up, [TO_CLIENT] = &down};
    for (enum direction way = TO_SERVER; way <= TO_CLIENT; way++) {
        const struct buffer *early = tunnel->early[way];
        if (early && !metered(tunnel, way, early->size))
            return;
        if (early)
            buffer_append(&flows[way]->waiting, buffer_text(early), early->size);
    }
    while (!up.ended || !down.ended) {
        /* The third entry sees a client go altogether. */
        struct pollfd fds[] = {awaited(&up), awaited(&down), {.fd = up.ended ? tunnel->client_fd : -1}};
        int ready = TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), up.ended ? tunnel->half_closed_limit_ms : -1));
        if (ready <= 0 || fds[2].revents)
            return;
        for (enum direction way = TO_SERVER; way <= TO_CLIENT; way++)
            if (fds[way].revents && !advance(tunnel, way, flows[way]))
                return;
    }
}
