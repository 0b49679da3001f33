/* What one gateway may do. Read-only once loaded, so its threads share it.
 *
 * The host gives the job's resolved policy, and orders in one of two forms:
 *   {"allow": [PATTERN...], "replay": BOOLEAN, "trace": BOOLEAN,
 *    "ports": {PORT: {"proxy": true} | {"forward": "host:port"} |
 *                    {"service": NAME, "has_budget": BOOLEAN, "has_token_budget": BOOLEAN, "has_usd_budget": BOOLEAN}}}
 *   {"url": URL, "sha256": HEX or null, "git": BOOLEAN, "body": TEXT to post, if any}
 * Either may have "upstream_proxy", as in config.yaml. */
#pragma once

#include "runtimes/gateway/git_login.h"
#include "runtimes/gateway/services/service.h"
#include "runtimes/gateway/upstream.h"

struct port {
    int number;
    enum { PORT_PROXY, PORT_FORWARD, PORT_NAMED /* like that, to a name of the job's choice */, PORT_SERVICE } purpose;
    struct endpoint forward;
    struct service *service;
    bool has_budget; /* of any kind, so the host is asked before each call */
    bool has_usd_budget;
    bool is_metered; /* for a budget or a price, each call's tokens must be known or estimated */
};

struct rules {
    json_t *orders;
    json_t *policy;
    struct strings allow;
    struct strings private_ranges;
    struct strings own_addresses; /* this machine's, which are closed to jobs even when they are public */
    struct buffer certificates;   /* the policy's ca_file, or empty */
    bool only_certificates;       /* the host's authorities are not trusted */
    struct upstream upstream;
    struct port *ports;
    size_t port_count;
    int64_t max_connections; /* at once */
    int64_t max_bytes;       /* both ways together */
    int64_t connect_timeout_ms;
    bool replay; /* services are answered from a record, and nobody is called */
    bool trace;  /* the host is told where each stream leads */

    const char *url; /* NULL unless this gateway is to fetch it */
    const char *sha256;
    bool is_git;
    const char *body;
    struct git_login git_login;
    int64_t fetch_timeout_ms;
    int64_t fetch_max_bytes;
};

/* Both are JSON text. It reads the ca_file, and the credentials of the services that the orders name. */
struct rules *rules_load(const char *orders, const char *policy, struct error *err);
void rules_free(struct rules *rules);
DEFINE_OWNED(rules, struct rules, rules_free)

/* NULL for a port that was not offered. */
const struct port *rules_port(const struct rules *rules, int number);
/* Checks a name, before it is resolved. A refusal is an ERROR_INVALID. */
MUST_CHECK bool rules_check_host(const struct rules *rules, const struct endpoint *endpoint, struct error *err);
/* NULL when a job may connect to the address; otherwise its class, such as "private". */
const char *rules_address_bar(const struct rules *rules, const struct address *address);
