/* Which hosts and addresses a job may reach. Pure functions: nothing here resolves a name or connects.
 * Every failure is an ERROR_INVALID that shows a good form. */
#pragma once

#include <sys/socket.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* Addresses. */

/* IPv4 is held in its mapped form, ::ffff:a.b.c.d. */
struct address {
    uint8_t bytes[16];
};

struct address_text {
    char text[48];
};

/* IPv6 without brackets, or IPv4 in any form that resolvers take: 127.0.0.1, 127.1, 2130706433, 0x7f.1, 0177.0.0.1. */
bool address_parse(const char *text, struct address *out);
struct address address_from_ipv4(const void *four_bytes);
/* False unless it is an IPv4 or IPv6 address. */
bool address_of_socket(const struct sockaddr *socket_address, struct address *out);
struct address_text address_text(const struct address *address);
/* NULL for a public address, else "loopback", "private", "link-local" and so on. An IPv6 address that carries an
 * IPv4 one (NAT64, 6to4) has that one's class. */
const char *address_class(const struct address *address);
/* Checks a range: 10.2.0.0/16, fd00::/8, or one address. */
MUST_CHECK bool range_check(const char *text, struct error *err);
bool ranges_contain(const struct strings *ranges, const struct address *address);

/* Hosts. */

/* `host` has one spelling: a name in lower case with no final dot, or an address as address_text writes it. */
struct endpoint {
    char host[256];
    int port;
};

struct endpoint_text {
    char text[272];
};

/* `host` is a name or an address, with or without brackets. */
MUST_CHECK bool endpoint_make(const char *host, int port, struct endpoint *out, struct error *err);
/* host:port or [v6]:port. The port may be left out unless `default_port` is 0. */
MUST_CHECK bool endpoint_parse(const char *text, int default_port, struct endpoint *out, struct error *err);
/* host:port, without the port if that is `default_port`. */
struct endpoint_text endpoint_text(const struct endpoint *endpoint, int default_port);

/* A pattern is HOST or HOST:PORT. HOST is a name, an address, *.name (any name below it, not itself) or * (any host).
 * PORT is a number or * (any); leaving it out means 80 and 443. */
MUST_CHECK bool host_pattern_check(const char *pattern, struct error *err);
bool host_patterns_match(const struct strings *patterns, const struct endpoint *endpoint);
/* True when `ceiling` matches everything that `pattern` does. */
bool host_pattern_within(const char *pattern, const struct strings *ceiling);

/* URLs. */

struct url {
    bool tls;
    struct endpoint endpoint;
    const char *rest; /* path, query and fragment, possibly empty; points into the text */
};

/* http and https only, with no user name or password, and no space or control character. */
MUST_CHECK bool url_parse(const char *text, struct url *out, struct error *err);
