#include "batch/http/listener.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/buffer.h"
#include "jobs/base/units.h"
#include "jobs/base/unix_socket.h"

#define UNIX_PREFIX "unix:"

static bool parse_host(char *host, uint16_t port, struct listen_address *out)
{
    if (host[0] == '[' && ends_with(host, "]")) {
        host[strlen(host) - 1] = '\0';
        *out = (struct listen_address){.v6 = {.sin6_family = AF_INET6, .sin6_port = port}, .size = sizeof(out->v6)};
        bool parsed = inet_pton(AF_INET6, host + 1, &out->v6.sin6_addr) == 1;
        out->local = IN6_IS_ADDR_LOOPBACK(&out->v6.sin6_addr);
        return parsed;
    }
    *out = (struct listen_address){.v4 = {.sin_family = AF_INET, .sin_port = port}, .size = sizeof(out->v4)};
    bool parsed = inet_pton(AF_INET, same_text(host, "localhost") ? "127.0.0.1" : host, &out->v4.sin_addr) == 1;
    out->local = ntohl(out->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return parsed;
}

bool listen_address_parse(const char *text, struct listen_address *out, struct error *err)
{
    *out = (struct listen_address){.size = sizeof(out->path), .local = true};
    if (starts_with(text, UNIX_PREFIX))
        return socket_address(text + strlen(UNIX_PREFIX), &out->path, err);
    const char *colon = strrchr(text, ':');
    OWNED_MEMORY char *host = xstrndup(text, colon ? (size_t)(colon - text) : 0);
    int64_t port;
    if (colon && integer_parse(colon + 1, 0, UINT16_MAX, &port, err) && parse_host(host, htons((uint16_t)port), out))
        return true;
    return error_invalid(err, "\"%s\" is no address; write it like 127.0.0.1:8080, [::1]:8080 or unix:/run/my.sock",
                         text);
}

char *listen_address_text(const struct listen_address *address)
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_UNIX)
        return xasprintf(UNIX_PREFIX "%s", address->path.sun_path);
    if (address->any.sa_family == AF_INET)
        return xasprintf("%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
                         ntohs(address->v4.sin_port));
    return xasprintf("[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
                     ntohs(address->v6.sin6_port));
}

/* Connections inherit TCP_NODELAY. */
static bool bind_port(int fd, struct listen_address *address)
{
    return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
           bind(fd, &address->any, address->size) == 0 && getsockname(fd, &address->any, &address->size) == 0;
}

int listen_address_open(struct listen_address *address, struct error *err)
{
    OWNED_MEMORY char *text = listen_address_text(address);
    OWNED_FD int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 &&
        (address->any.sa_family == AF_UNIX ? socket_bind_path(fd, &address->path, 0660) : bind_port(fd, address)) &&
        listen(fd, SOMAXCONN) == 0)
        return TAKE_FD(fd);
    error_errno(err, "cannot listen on %s", text);
    return -1;
}
