#include "runtimes/guest/ports.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/dns.h"
#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "jobs/policy/network_rules.h"
#include "runtimes/guest/trace_marks.h"

EMBEDDED(node_proxy_cjs)

/* 127.77.0.1 and on. */
#define FIRST_NAMED_ADDRESS UINT32_C(0x7f4d0001)
enum { NAMES_MAX = 60000, DNS_PORT = 53, REFUSED_LOOKUPS_MAX = 100 };
/* gVisor's; Linux's is higher. A client that chose a lower port keeps it from the next job's servers: see reset.c. */
enum { FIRST_EPHEMERAL_PORT = 16000 };

static bool add_listener(struct ports *ports, enum listener_kind kind, uint32_t host, int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(host)};
    errno = EMFILE;
    if (ports->listener_count == PORTS_LISTENERS_MAX)
        return false;
    /* An earlier job's connections may still be in TIME_WAIT. */
    int on = 1;
    OWNED_FD int fd =
        socket(AF_INET, (kind == LISTENER_DNS ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        (kind != LISTENER_DNS && listen(fd, SOMAXCONN) < 0))
        return false;
    ports->listeners[ports->listener_count++] = (struct listener){TAKE_FD(fd), port, kind};
    return true;
}

/* The address of a name, or 0 if it is allowed on no port. */
static uint32_t address_for(struct ports *ports, struct endpoint *endpoint)
{
    for (size_t i = 0; i < ports->names.count; i++)
        if (same_text(ports->names.items[i], endpoint->host))
            return FIRST_NAMED_ADDRESS + (uint32_t)i;
    uint32_t address = FIRST_NAMED_ADDRESS + (uint32_t)ports->names.count;
    bool allowed = false;
    for (size_t i = 0; i < ports->named_ports.count && ports->names.count < NAMES_MAX; i++) {
        endpoint->port = (int)strtol(ports->named_ports.items[i], NULL, 10);
        if (!host_patterns_match(&ports->allow, endpoint))
            continue;
        allowed = true;
        /* A low port has one listener for all names, so that a crawler does not run out of them; binding it again just
         * fails. A high port has one for each, which leaves it to the job's own servers on 127.0.0.1. */
        add_listener(ports, LISTENER_NAMED, endpoint->port < IPPORT_RESERVED ? INADDR_ANY : address, endpoint->port);
    }
    if (allowed)
        strings_add(&ports->names, endpoint->host);
    return allowed ? address : 0;
}

static void answer_lookup(struct ports *ports, int fd)
{
    uint8_t message[DNS_MESSAGE_BYTES];
    struct sockaddr_in client;
    socklen_t client_size = sizeof(client);
    struct dns_question question;
    ssize_t size = recvfrom(fd, message, sizeof(message), 0, (struct sockaddr *)&client, &client_size);
    if (size < 0 || !dns_read_question(message, (size_t)size, &question))
        return;
    struct endpoint endpoint;
    uint32_t address =
        endpoint_make(question.name, DNS_PORT, &endpoint, IGNORED_ERROR) ? address_for(ports, &endpoint) : 0;
    if (!address && question.wants_ipv4 && ports->refused_lookups < REFUSED_LOOKUPS_MAX) {
        ports->refused_lookups++;
        streams_open(&ports->streams, -1, 0, question.name);
    }
    if (!address && question.wants_ipv4)
        trace_mark(MARK_NO_NAME, 0, question.name);
    sendto(fd, message, dns_answer(message, &question, address), 0, (struct sockaddr *)&client, client_size);
}

/* The name whose address a connection was made to, or NULL. */
static const char *name_reached(const struct ports *ports, struct in_addr address)
{
    uint32_t index = ntohl(address.s_addr) - FIRST_NAMED_ADDRESS;
    return index < ports->names.count ? ports->names.items[index] : NULL;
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
        if (!add_listener(ports, LISTENER_GATEWAY, INADDR_LOOPBACK, (int)strtol(wanted.items[i], NULL, 10)))
            return error_errno(err, "listening on 127.0.0.1:%s for the gateway", wanted.items[i]);
    fields_list(job_fields, "allow", &ports->allow);
    fields_list(job_fields, "named_port", &ports->named_ports);
    /* A resolver with no settings asks here. Where the guest may not take a low port, the job still has the proxy. */
    if (ports->allow.count)
        add_listener(ports, LISTENER_DNS, INADDR_LOOPBACK, DNS_PORT);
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
    if (listener->kind == LISTENER_DNS) {
        answer_lookup(ports, listener->fd);
        return;
    }
    struct sockaddr_in client = {0};
    OWNED_FD int fd =
        accept4(listener->fd, (struct sockaddr *)&client, &(socklen_t){sizeof(client)}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    ports->accepted_connections += ntohs(client.sin_port) >= FIRST_EPHEMERAL_PORT;
    struct sockaddr_in reached = {0};
    getsockname(fd, (struct sockaddr *)&reached, &(socklen_t){sizeof(reached)});
    const char *name = listener->kind == LISTENER_NAMED ? name_reached(ports, reached.sin_addr) : NULL;
    if (listener->kind == LISTENER_NAMED && !name)
        return;
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    streams_open(&ports->streams, TAKE_FD(fd), listener->port, name);
    OWNED_MEMORY char *address = xasprintf("%s:%d", inet_ntoa(reached.sin_addr), listener->port);
    trace_mark(MARK_STREAM, ports->streams.last_number, address);
}

void ports_serve(struct ports *ports, const struct pollfd *fds, size_t count)
{
    streams_serve(&ports->streams, fds, count);
    for (size_t i = 0; i < ports->listener_count && i < count; i++)
        if (fds[i].fd == ports->listeners[i].fd && fds[i].revents && ports->streams.count < STREAMS_MAX)
            accept_one(ports, &ports->listeners[i]);
}

void ports_close(struct ports *ports)
{
    while (ports->listener_count)
        close(ports->listeners[--ports->listener_count].fd);
    streams_cleanup(&ports->streams);
    strings_cleanup(&ports->allow);
    strings_cleanup(&ports->named_ports);
    strings_cleanup(&ports->names);
    ports->refused_lookups = 0;
}
