#include "runtimes/gateway/rules.h"

#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "jobs/base/units.h"

#define CONNECT_TIMEOUT_MS (30 * SECOND_MS)
#define CA_FILE_MAX_BYTES (8 * MIB)
#define DEFAULT_MAX_CONNECTIONS 64
#define DEFAULT_MAX_BYTES (4 * GIB)
#define DEFAULT_FETCH_TIMEOUT_MS MINUTE_MS
#define DEFAULT_FETCH_MAX_BYTES (64 * MIB)

static bool list_own_addresses(struct strings *out, struct error *err)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return error_errno(err, "listing this machine's addresses (the gateway needs AF_NETLINK sockets)");
    struct address address;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        if (each->ifa_addr && address_of_socket(each->ifa_addr, &address))
            strings_add(out, address_text(&address).text);
    freeifaddrs(interfaces);
    return true;
}

static bool add_port(struct rules *rules, const char *number, const json_t *purpose, struct error *err)
{
    struct port *port = APPEND(rules->ports, rules->port_count);
    port->number = (int)strtol(number, NULL, 10);
    const char *forward = json_text_at(purpose, "forward"), *service = json_text_at(purpose, "service");
    port->purpose = forward ? PORT_FORWARD : service ? PORT_SERVICE : PORT_PROXY;
    if (forward)
        return endpoint_parse(forward, 0, &port->forward, err);
    if (!service)
        return true;
    json_t *definition = json_object_get(json_object_get(rules->policy, "services"), service);
    if (rules->replay) /* which needs no credential */
        json_object_del(definition, "headers");
    port->has_budget = json_is_true(json_object_get(purpose, "has_budget"));
    port->has_usd_budget = json_is_true(json_object_get(purpose, "has_usd_budget"));
    port->is_metered = port->has_usd_budget || json_is_true(json_object_get(purpose, "has_token_budget")) ||
                       json_object_get(definition, "prices");
    port->service = service_load(service, definition, err);
    if (!port->service)
        return false;
    const char *index = json_text_at(definition, "index_url"); /* from jobs/manifest/index_login.c */
    if (index) {
        port->service->links_from = index;
        port->service->links_to = xasprintf("http://127.0.0.1:%s%s", number, strchr(strstr(index, "://") + 3, '/'));
    }
    return true;
}

static bool read_certificates(struct rules *rules, struct error *err)
{
    const char *path = json_text_at(rules->policy, "ca_file");
    rules->only_certificates = json_is_true(json_object_get(rules->policy, "ca_file_only"));
    if (!path)
        return true;
    if (!file_read(path, CA_FILE_MAX_BYTES, &rules->certificates, err))
        return error_wrap(err, "the policy's ca_file");
    return strstr(buffer_text(&rules->certificates), "CERTIFICATE-----") ||
           error_invalid(err,
                         "the policy's ca_file, %s, holds no PEM certificate; `openssl x509 -inform der` converts a "
                         "binary one",
                         path);
}

static bool fill(struct rules *rules, struct error *err)
{
    if (!json_is_object(rules->orders) || !json_is_object(rules->policy))
        return error_set(err, "the gateway cannot read its orders; it and sandbatch must be of one version");
    const json_t *network = json_object_get(rules->policy, "network"), *fetch = json_object_get(rules->policy, "fetch");
    json_to_strings(json_object_get(network, "private"), &rules->private_ranges);
    rules->max_connections = json_integer_at(network, "max_connections", DEFAULT_MAX_CONNECTIONS);
    rules->max_bytes = json_integer_at(network, "max_bytes", DEFAULT_MAX_BYTES);
    rules->fetch_timeout_ms = json_integer_at(fetch, "timeout", DEFAULT_FETCH_TIMEOUT_MS);
    rules->fetch_max_bytes = json_integer_at(fetch, "max_size", DEFAULT_FETCH_MAX_BYTES);
    rules->connect_timeout_ms = CONNECT_TIMEOUT_MS;
    rules->trace = json_is_true(json_object_get(rules->orders, "trace"));
    rules->replay = json_is_true(json_object_get(rules->orders, "replay"));
    rules->url = json_text_at(rules->orders, "url");
    rules->sha256 = json_text_at(rules->orders, "sha256");
    rules->is_git = json_is_true(json_object_get(rules->orders, "git"));
    rules->body = json_text_at(rules->orders, "body");
    if (rules->is_git && !git_login_load(json_object_get(fetch, "logins"), rules->url, &rules->git_login, err))
        return false;

    const json_t *allower = !rules->url ? rules->orders : json_object_get(fetch, "allow") ? fetch : network;
    json_to_strings(json_object_get(allower, "allow"), &rules->allow);
    const char *number;
    json_t *purpose;
    json_object_foreach (json_object_get(rules->orders, "ports"), number, purpose)
        if (!add_port(rules, number, purpose, err))
            return false;
    if (!rules->replay && !upstream_load(json_object_get(rules->orders, "upstream_proxy"), &rules->upstream, err))
        return false;
    bool verifies = rules->url; /* a job that only has the proxy does its own TLS */
    for (size_t i = 0; i < rules->port_count; i++)
        verifies |= rules->ports[i].purpose == PORT_SERVICE && !rules->replay;
    return (!verifies || read_certificates(rules, err)) && list_own_addresses(&rules->own_addresses, err);
}

struct rules *rules_load(const char *orders, const char *policy, struct error *err)
{
    OWNED(rules) struct rules *rules = xcalloc(1, sizeof(*rules));
    rules->orders = json_loads(orders, 0, NULL);
    rules->policy = json_loads(policy, 0, NULL);
    return fill(rules, err) ? TAKE(rules) : NULL;
}

void rules_free(struct rules *rules)
{
    if (!rules)
        return;
    for (size_t i = 0; i < rules->port_count; i++)
        service_free(rules->ports[i].service);
    free(rules->ports);
    strings_cleanup(&rules->allow);
    strings_cleanup(&rules->private_ranges);
    strings_cleanup(&rules->own_addresses);
    buffer_cleanup(&rules->certificates);
    buffer_cleanup(&rules->git_login.text);
    upstream_cleanup(&rules->upstream);
    json_decref(rules->orders);
    json_decref(rules->policy);
    free(rules);
}

const struct port *rules_port(const struct rules *rules, int number)
{
    for (size_t i = 0; i < rules->port_count; i++)
        if (rules->ports[i].number == number)
            return &rules->ports[i];
    return NULL;
}

bool rules_check_host(const struct rules *rules, const struct endpoint *endpoint, struct error *err)
{
    if (rules->replay)
        return error_invalid(err, "a replay calls nobody, and only calls to services are recorded");
    if (host_patterns_match(&rules->allow, endpoint))
        return true;
    return error_invalid(err, "it is not in %s", rules->url ? "the policy's fetch.allow" : "the job's network.allow");
}

const char *rules_address_bar(const struct rules *rules, const struct address *address)
{
    if (ranges_contain(&rules->private_ranges, address))
        return NULL;
    const char *class = address_class(address);
    return !class && ranges_contain(&rules->own_addresses, address) ? "this machine's own" : class;
}
