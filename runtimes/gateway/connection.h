/* One connection of a job, served from its first byte to its last as what its port is for: an HTTP or SOCKS5 proxy,
 * a forwarded port or a name, or a service. */
#pragma once

#include "runtimes/gateway/ledger.h"
#include "runtimes/gateway/services/call_ledger.h"

struct connection {
    const struct rules *rules;
    struct ledger *ledger;
    const struct port *port;
    int fd; /* blocking; it stays the caller's */
    struct call_ledger *calls;
    uint32_t stream;
};

void connection_serve(const struct connection *connection);
