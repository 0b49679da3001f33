/* What a job can send to the gateway. No host is allowed, so nothing is ever resolved or connected to. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "runtimes/gateway/connection.h"
#include "runtimes/gateway/http.h"

enum { INPUT_MAX_BYTES = 32 * 1024 };

/* A socket from which the bytes can be read. */
static int offer(const uint8_t *data, size_t size, int *writer_fd)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 || !write_all(pair[0], data, size))
        abort();
    shutdown(pair[0], SHUT_WR);
    *writer_fd = pair[0];
    return pair[1];
}

static void as_proxy_client(const uint8_t *data, size_t size)
{
    struct error err;
    const struct rules rules = {.max_connections = 1};
    OWNED(ledger) struct ledger *ledger = ledger_new(&rules, &err);
    OWNED_FD int writer_fd = -1;
    OWNED_FD int fd = offer(data, size, &writer_fd);
    connection_serve(&(struct connection){&rules, ledger, &(struct port){.purpose = PORT_PROXY}, fd, .calls = NULL});
}

static void check_target(const char *target)
{
    struct error err;
    OWNED_MEMORY char *path = service_path(&(struct service){.url.rest = "/v1"}, target, &err);
    if (path && !starts_with(path, "/v1"))
        abort();
    /* The host that is checked must read the same once it is written into libcurl's URL. */
    struct url url;
    struct endpoint again;
    if (url_parse(target, &url, &err) && (!endpoint_parse(endpoint_text(&url.endpoint, 0).text, 0, &again, &err) ||
                                          !same_text(again.host, url.endpoint.host)))
        abort();
}

/* The refusal ends a connection at its first head, so bodies and later requests are read here. */
static void as_requests(const uint8_t *data, size_t size)
{
    struct error err;
    OWNED_FD int writer_fd = -1;
    OWNED_FD int fd = offer(data, size, &writer_fd);
    OWNED(http_reader) struct http_reader reader = {.fd = fd, .type = HTTP_REQUEST};
    while (http_read_head(&reader, &err)) {
        check_target(buffer_text(&reader.message.target));
        for (size_t i = 0; i < reader.message.values.count; i++)
            if (strpbrk(reader.message.values.items[i], "\r\n"))
                abort();
        while (!reader.message.complete)
            if (!http_read_more(&reader, &err))
                return;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    signal(SIGPIPE, SIG_IGN);
    size = (size_t)min64((int64_t)size, INPUT_MAX_BYTES);
    as_proxy_client(data, size);
    as_requests(data, size);
    return 0;
}
