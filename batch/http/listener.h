/* Where the server listens. */
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "jobs/base/error.h"

struct listen_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un path;
    };
    socklen_t size;
    bool local; /* loopback, or a Unix socket */
};

/* Reads IPV4:PORT, [IPV6]:PORT, localhost:PORT or unix:PATH. It looks up no name. */
MUST_CHECK bool listen_address_parse(const char *text, struct listen_address *out, struct error *err);
/* In that same form. The caller frees it. */
char *listen_address_text(const struct listen_address *address);
/* Listens, and fills in a port of 0. A Unix socket gets the mode 0660, and replaces one that nobody listens on. -1 on
 * failure. */
int listen_address_open(struct listen_address *address, struct error *err);
