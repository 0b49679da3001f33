/* The server's side of SOCKS5 (RFC 1928): CONNECT only, without authentication. */
#pragma once

#include "jobs/policy/network_rules.h"

enum { SOCKS_VERSION = 5 };
enum socks_reply {
    SOCKS_CONNECTED = 0,
    SOCKS_FAILED = 1,
    SOCKS_NOT_ALLOWED = 2,
    SOCKS_NETWORK_UNREACHABLE = 3,
    SOCKS_HOST_UNREACHABLE = 4,
    SOCKS_CONNECTION_REFUSED = 5,
    SOCKS_UNKNOWN_COMMAND = 7,
    SOCKS_UNKNOWN_ADDRESS_TYPE = 8,
};

/* Greets the client on a blocking socket, and reads where it wants to go. A request that cannot be served is an
 * ERROR_INVALID, and has been answered. */
MUST_CHECK bool socks_read_request(int fd, struct endpoint *out, struct error *err);
bool socks_answer(int fd, enum socks_reply reply);
