#include "runtimes/guest/ports.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/embedded.h"
#include "jobs/base/files.h"

EMBEDDED(node_proxy_cjs)

static bool add_listener(struct ports *ports, int port, struct error *err)
{
    if (ports->listener_count == PORTS_LISTENERS_MAX)
        return error_set(err, "a job can have at most %d gateway ports", PORTS_LISTENERS_MAX);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    /* An earlier job's connections may still be in TIME_WAIT. */
    int on = 1;
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "listening on 127.0.0.1:%d for the gateway", port);
    ports->listeners[ports->listener_count++] = (struct listener){TAKE_FD(fd), port};
    return true;
}

static bool write_node_helper(const char *path, struct error *err)
{
    /* An earlier step of a kept sandbox may have left anything there. */
    unlink(path);
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (fd < 0 || !write_all(fd, embedded_node_proxy_cjs, strlen(embedded_node_proxy_cjs)))
        return error_errno(err, "writing %s", path);
    return true;
}

bool ports_open(struct ports *ports, struct channel *channel, const struct buffer *job_fields, struct error *err)
{
    ports->streams.channel = channel;
    OWNED(strings) struct strings wanted = {0};
    fields_list(job_fields, "listen", &wanted);
    for (size_t i = 0; i < wanted.count; i++)
        if (!add_listener(ports, (int)strtol(wanted.items[i], NULL, 10), err))
            return false;
    const char *helper = fields_text(job_fields, "node_helper");
    return !helper || write_node_helper(helper, err);
}

size_t ports_poll_set(const struct ports *ports, struct pollfd *fds)
{
    size_t count = 0;
    /* With every stream taken, new connections wait in the backlog. */
    for (size_t i = 0; i < ports->listener_count && ports->streams.count < STREAMS_MAX; i++)
        fds[count++] = (struct pollfd){.fd = ports->listeners[i].fd, .events = POLLIN};
    return count + streams_poll_set(&ports->streams, fds + count);
}

static void accept_one(struct ports *ports, const struct listener *listener)
{
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    streams_open(&ports->streams, fd, listener->port);
}

void ports_serve(struct ports *ports, const struct pollfd *fds, size_t count)
{
    streams_serve(&ports->streams, fds, count);
    for (size_t i = 0; i < ports->listener_count && i < count; i++)
        if (fds[i].fd == ports->listeners[i].fd && fds[i].revents && ports->streams.count < STREAMS_MAX)
            accept_one(ports, &ports->listeners[i]);
}

void ports_receive(struct ports *ports, const struct frame *frame)
{
    streams_receive(&ports->streams, frame);
}

void ports_close(struct ports *ports)
{
    while (ports->listener_count)
        close(ports->listeners[--ports->listener_count].fd);
    streams_cleanup(&ports->streams);
}
