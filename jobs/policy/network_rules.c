#include "jobs/policy/network_rules.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz" DIGITS "-_."

enum { IPV4_AT = 12, NAME_MAX_BYTES = 253, LABEL_MAX_BYTES = 63, PORT_MAX = 65535 };

struct address address_from_ipv4(const void *four_bytes)
{
    struct address address = {.bytes = {[10] = 0xff, [11] = 0xff}};
    memcpy(address.bytes + IPV4_AT, four_bytes, 4);
    return address;
}

static bool is_ipv4(const struct address *address)
{
    struct address mapped = address_from_ipv4(address->bytes + IPV4_AT);
    return memcmp(&mapped, address, sizeof(mapped)) == 0;
}

bool address_of_socket(const struct sockaddr *socket_address, struct address *out)
{
    const void *any = socket_address;
    if (socket_address->sa_family == AF_INET)
        *out = address_from_ipv4(&((const struct sockaddr_in *)any)->sin_addr);
    else if (socket_address->sa_family == AF_INET6)
        memcpy(out->bytes, &((const struct sockaddr_in6 *)any)->sin6_addr, sizeof(out->bytes));
    else
        return false;
    return true;
}

bool address_parse(const char *text, struct address *out)
{
    if (strchr(text, ':'))
        return inet_pton(AF_INET6, text, out->bytes) == 1;
    /* inet_aton ignores whatever follows a space. */
    struct in_addr ipv4;
    if (text[strspn(text, DIGITS "abcdefABCDEFxX.")] || !inet_aton(text, &ipv4))
        return false;
    *out = address_from_ipv4(&ipv4);
    return true;
}

struct address_text address_text(const struct address *address)
{
    struct address_text out;
    if (is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_AT, out.text, sizeof(out.text));
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
    return out;
}

/* A decimal number up to `most`, or -1. */
static int small_number(const char *text, int most)
{
    size_t digits = strspn(text, DIGITS);
    long value = digits && digits <= 5 && !text[digits] ? strtol(text, NULL, 10) : -1;
    return value <= most ? (int)value : -1;
}

struct range {
    struct address first;
    int bits;
};

static bool range_parse(const char *text, struct range *out)
{
    const char *slash = strchrnul(text, '/');
    OWNED_MEMORY char *first = xstrndup(text, (size_t)(slash - text));
    bool ipv6 = strchr(first, ':');
    /* Only the plain form: to a resolver, the 10.2 of 10.2/16 is 10.0.0.2. */
    struct in_addr plain;
    if (!address_parse(first, &out->first) || (!ipv6 && inet_pton(AF_INET, first, &plain) != 1))
        return false;
    int width = ipv6 ? 128 : 32;
    int bits = *slash ? small_number(slash + 1, width) : width;
    out->bits = bits + 128 - width;
    return bits >= 0;
}

static bool bit_at(const struct address *address, int index)
{
    return address->bytes[index / 8] & (0x80 >> index % 8);
}

static bool range_contains(const char *text, const struct address *address)
{
    struct range range;
    /* ::/0 is about IPv6, though the mapped addresses lie in it. */
    if (!range_parse(text, &range) || is_ipv4(&range.first) != is_ipv4(address))
        return false;
    for (int i = 0; i < range.bits; i++)
        if (bit_at(&range.first, i) != bit_at(address, i))
            return false;
    return true;
}

bool range_check(const char *text, struct error *err)
{
    struct range range;
    if (!range_parse(text, &range))
        return error_invalid(err, "\"%s\" is not an address range; write it like 10.2.0.0/16 or fd00::/8", text);
    for (int i = range.bits; i < 128; i++)
        if (bit_at(&range.first, i))
            return error_invalid(err,
                                 "\"%s\" does not start at its range's first address; write that, like "
                                 "10.2.0.0/16, or one address with no /",
                                 text);
    return true;
}

/* The IPv4 address that a translator or a tunnel would deliver to, or else the address itself. */
static struct address final_address(const struct address *address)
{
    if (range_contains("64:ff9b::/96", address))
        return address_from_ipv4(address->bytes + IPV4_AT);
    if (range_contains("2002::/16", address))
        return address_from_ipv4(address->bytes + 2);
    return *address;
}

bool ranges_contain(const struct strings *ranges, const struct address *address)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (range_contains(ranges->items[i], address))
            return true;
    return false;
}

/* After IANA's registries of special-purpose addresses. The first row that fits decides. */
static const struct {
    const char *range;
    const char *class;
} classes[] = {
    {"0.0.0.0/8", "unspecified"},
    {"10.0.0.0/8", "private"},
    {"100.64.0.0/10", "shared"},
    {"127.0.0.0/8", "loopback"},
    {"168.63.129.16", "cloud-internal"}, /* Azure's host agent, in public space */
    {"169.254.0.0/16", "link-local"},
    {"172.16.0.0/12", "private"},
    {"192.0.0.0/24", "reserved"},
    {"192.0.2.0/24", "documentation"},
    {"192.88.99.0/24", "reserved"},
    {"192.168.0.0/16", "private"},
    {"198.18.0.0/15", "benchmarking"},
    {"198.51.100.0/24", "documentation"},
    {"203.0.113.0/24", "documentation"},
    {"224.0.0.0/4", "multicast"},
    {"240.0.0.0/4", "reserved"},
    {"0.0.0.0/0", NULL},
    {"::", "unspecified"},
    {"::1", "loopback"},
    {"2001::/23", "reserved"}, /* Teredo among others */
    {"2001:db8::/32", "documentation"},
    {"3fff::/20", "documentation"},
    {"2000::/3", NULL},
    {"fc00::/7", "private"},
    {"fe80::/10", "link-local"},
    {"ff00::/8", "multicast"},
};

const char *address_class(const struct address *address)
{
    struct address final = final_address(address);
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (range_contains(classes[i].range, &final))
            return classes[i].class;
    return "reserved";
}

static bool name_is_valid(const char *name)
{
    if (name[strspn(name, NAME_CHARACTERS)] || strlen(name) > NAME_MAX_BYTES)
        return false;
    for (const char *label = name;; label += strcspn(label, ".") + 1) {
        size_t size = strcspn(label, ".");
        if (!size || size > LABEL_MAX_BYTES)
            return false;
        /* URL parsers take a name that ends in a number for an address. */
        if (!label[size])
            return label[strspn(label, DIGITS)] && !starts_with(label, "0x");
    }
}

/* Writes the one spelling of a host. */
static bool host_normalise(const char *host, struct endpoint *out)
{
    size_t size = strlen(host);
    bool bracketed = size > 2 && host[0] == '[' && host[size - 1] == ']' && strchr(host, ':');
    if (bracketed) {
        host++;
        size -= 2;
    } else if (size && host[size - 1] == '.') {
        size--;
    }
    if (size >= sizeof(out->host))
        return false;
    for (size_t i = 0; i < size; i++)
        out->host[i] = (char)tolower((unsigned char)host[i]);
    out->host[size] = '\0';

    struct address address;
    if (!address_parse(out->host, &address))
        return name_is_valid(out->host);
    snprintf(out->host, sizeof(out->host), "%s", address_text(&address).text);
    return true;
}

bool endpoint_make(const char *host, int port, struct endpoint *out, struct error *err)
{
    struct endpoint made = {.port = port};
    if (!host_normalise(host, &made))
        return error_invalid(err,
                             "\"%.300s\" is not a host; write a name like example.org (an international one in "
                             "its xn-- form) or an address",
                             host);
    if (port < 1 || port > PORT_MAX)
        return error_invalid(err, "the port of %s must be a number from 1 to 65535", made.host);
    *out = made;
    return true;
}

/* Cuts HOST:PORT in two and gives the port, or NULL. The colons of an IPv6 address are not the port's. */
static char *cut_port(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon || (colon != strchr(text, ':') && colon[-1] != ']'))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

bool endpoint_parse(const char *text, int default_port, struct endpoint *out, struct error *err)
{
    OWNED_MEMORY char *host = xstrdup(text);
    const char *port = cut_port(host);
    if (!port && !default_port)
        return error_invalid(err, "\"%.300s\" has no port; write it like example.org:443", text);
    return endpoint_make(host, port ? small_number(port, PORT_MAX) : default_port, out, err);
}

struct endpoint_text endpoint_text(const struct endpoint *endpoint, int default_port)
{
    struct endpoint_text out;
    int size = snprintf(out.text, sizeof(out.text), strchr(endpoint->host, ':') ? "[%s]" : "%s", endpoint->host);
    if (endpoint->port != default_port)
        snprintf(out.text + size, sizeof(out.text) - (size_t)size, ":%d", endpoint->port);
    return out;
}

enum { PORT_ANY = -2, PORT_WEB = -3 };

struct pattern {
    enum { HOST_EXACT, HOST_BELOW, HOST_ANY } reach;
    struct endpoint at; /* its port may be PORT_ANY or PORT_WEB */
};

static bool pattern_parse(const char *text, struct pattern *out)
{
    OWNED_MEMORY char *host = xstrdup(text);
    const char *port = cut_port(host);
    *out = (struct pattern){.at.port = !port                  ? PORT_WEB
                                       : same_text(port, "*") ? PORT_ANY
                                                              : small_number(port, PORT_MAX)};
    if (out->at.port == 0 || out->at.port == -1)
        return false;
    if (same_text(host, "*")) {
        out->reach = HOST_ANY;
        return true;
    }
    if (!starts_with(host, "*."))
        return host_normalise(host, &out->at);
    out->reach = HOST_BELOW;
    return host_normalise(host + 2, &out->at) && name_is_valid(out->at.host);
}

bool host_pattern_check(const char *pattern, struct error *err)
{
    struct pattern parsed;
    if (pattern_parse(pattern, &parsed))
        return true;
    return error_invalid(err, "\"%.300s\" is not a host pattern; write it like example.org or *.example.com:8443%s",
                         pattern, strchr(pattern, '/') ? ", with no scheme, path or range" : "");
}

static bool is_below(const char *name, const char *parent)
{
    size_t size = strlen(name), parent_size = strlen(parent);
    return size > parent_size && name[size - parent_size - 1] == '.' && ends_with(name, parent);
}

static bool covers_host(const struct pattern *outer, const struct pattern *inner)
{
    if (outer->reach == HOST_ANY || (outer->reach == inner->reach && same_text(outer->at.host, inner->at.host)))
        return true;
    return outer->reach == HOST_BELOW && is_below(inner->at.host, outer->at.host);
}

static bool covers_port(const struct pattern *outer, int port)
{
    return outer->at.port == PORT_ANY || outer->at.port == port ||
           (outer->at.port == PORT_WEB && (port == 80 || port == 443));
}

static bool covered(const struct strings *patterns, const struct pattern *inner, int port)
{
    for (size_t i = 0; i < patterns->count; i++) {
        struct pattern outer;
        if (pattern_parse(patterns->items[i], &outer) && covers_host(&outer, inner) && covers_port(&outer, port))
            return true;
    }
    return false;
}

bool host_patterns_match(const struct strings *patterns, const struct endpoint *endpoint)
{
    return covered(patterns, &(struct pattern){HOST_EXACT, *endpoint}, endpoint->port);
}

bool host_pattern_within(const char *pattern, const struct strings *ceiling)
{
    struct pattern inner;
    if (!pattern_parse(pattern, &inner))
        return false;
    if (inner.at.port == PORT_WEB)
        return covered(ceiling, &inner, 80) && covered(ceiling, &inner, 443);
    return covered(ceiling, &inner, inner.at.port);
}

bool url_parse(const char *text, struct url *out, struct error *err)
{
    bool tls = strncasecmp(text, "https://", strlen("https://")) == 0;
    if (!tls && strncasecmp(text, "http://", strlen("http://")) != 0)
        return error_invalid(err, "a URL must start with https:// or http://");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c <= ' ' || *c == 0x7f)
            return error_invalid(err, "a URL cannot hold a space or a control character; write a space as %%20");

    const char *start = strchr(text, '/') + 2;
    size_t size = strcspn(start, "/?#");
    OWNED_MEMORY char *authority = xstrndup(start, size);
    if (strchr(authority, '@'))
        return error_invalid(err, "a URL cannot hold a user name or a password, which would be stored; "
                                  "define a service in the policy instead");
    if (authority[0] != '[' && strchr(authority, ':') != strrchr(authority, ':'))
        return error_invalid(err, "an IPv6 address in a URL needs brackets, like http://[2001:db8::1]/");
    struct url url = {.tls = tls, .rest = start + size};
    if (!endpoint_parse(authority, tls ? 443 : 80, &url.endpoint, err))
        return false;
    *out = url;
    return true;
}
