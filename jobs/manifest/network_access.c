#include "jobs/manifest/network_access.h"

#include "jobs/manifest/gateway_ports.h"
#include "jobs/policy/network_rules.h"

/* Each takes a listener in the sandbox. */
enum { FORWARDS_MAX = 32, SERVICES_MAX = 32, HOSTS_MAX = 1000 };

static bool check_hosts(const struct spec *spec, const struct node *node, const struct policy *policy,
                        struct error *err)
{
    if (spec->network_allow.count > HOSTS_MAX)
        return node_error(node, err, "more than the limit of %d hosts; use a pattern such as *.example.org", HOSTS_MAX);
    for (size_t i = 0; i < spec->network_allow.count; i++) {
        const char *pattern = spec->network_allow.items[i];
        /* Listing every host is asking for the full network. */
        bool everything = same_text(pattern, "*") || starts_with(pattern, "*:");
        if (everything && !policy->network_full)
            return node_error_as(node_at_index(node, i), err, CODE_NOT_PERMITTED,
                                 "\"%s\" is every host, which policy \"%s\" does not allow; "
                                 "list the hosts, or use --policy open",
                                 pattern, policy->name);
        if (!policy->network_full && !host_pattern_within(pattern, &policy->network_allow))
            return node_error_as(node_at_index(node, i), err, CODE_NOT_PERMITTED,
                                 "policy \"%s\" does not allow the network to reach %s; use "
                                 "--policy standard, or a policy that lists it under network.allow",
                                 policy->name, pattern);
    }
    return true;
}

static bool check_forwards(const struct spec *spec, const struct node *node, struct error *err)
{
    if (json_object_size(spec->network_forward) > FORWARDS_MAX)
        return node_error(node, err, "more than the limit of %d forwarded ports", FORWARDS_MAX);
    const char *port;
    json_t *target;
    json_object_foreach (spec->network_forward, port, target) {
        struct endpoint endpoint;
        if (!endpoint_parse(json_string_value(target), 0, &endpoint, err))
            return node_blame(node_at_key(node, port), err);
        if (spec->network != NETWORK_FULL && !host_patterns_match(&spec->network_allow, &endpoint))
            return node_error(node_at_key(node, port), err,
                              "%s is not allowed; add it, with its port, to network.allow", json_string_value(target));
    }
    return true;
}

static bool resolve_network(struct spec *spec, const json_t *network, const struct node *node,
                            const struct policy *policy, struct error *err)
{
    bool full = same_text(json_string_value(network), "full") || json_is_true(json_object_get(network, "full"));
    if (full && !policy->network_full)
        return node_error_as(node, err, CODE_NOT_PERMITTED,
                             "policy \"%s\" does not allow network: full; list the hosts under network.allow, or "
                             "use --policy open",
                             policy->name);
    json_to_strings(json_object_get(network, "allow"), &spec->network_allow);
    spec->network = full ? NETWORK_FULL : spec->network_allow.count ? NETWORK_ALLOW : NETWORK_NONE;
    spec->network_forward = json_incref(json_object_get(network, "forward"));
    return check_hosts(spec, node_at_key(node, "allow"), policy, err) &&
           check_forwards(spec, node_at_key(node, "forward"), err);
}

static bool unknown_service(const char *name, const struct node *node, const struct policy *policy, struct error *err)
{
    OWNED(strings) struct strings known = {0};
    const char *key;
    json_t *service;
    json_object_foreach (json_object_get(policy->json, "services"), key, service)
        strings_add(&known, key);
    OWNED_MEMORY char *hint = schema_hint(name, &known);
    return node_error_as(node, err, CODE_NOT_PERMITTED, "policy \"%s\" defines no service \"%.100s\"%s", policy->name,
                         name, *hint ? hint : "; pass --policy with a policy that has it under `services`");
}

static bool check_budget(const char *service, const json_t *budget, const struct node *node,
                         const struct policy *policy, struct error *err)
{
    const json_t *definition = json_object_get(json_object_get(policy->json, "services"), service);
    struct budget asked = budget_from_json(budget), most = budget_from_json(json_object_get(definition, "budget"));
    for (enum budget_unit unit = 0; unit < BUDGET_UNITS; unit++)
        if (asked.amounts[unit] != NO_BUDGET && asked.amounts[unit] > most.amounts[unit])
            return node_error(node_at_key(node, budget_shape.fields[unit].name), err,
                              "policy \"%s\" gives service %s a budget of at most %s; a manifest can only lower it",
                              policy->name, service, budget_text(most, unit).text);
    if (json_object_get(budget, "usd") && !json_object_get(definition, "prices"))
        return node_error(node_at_key(node, "usd"), err,
                          "a budget in usd needs `prices`, and policy \"%s\" gives service %s none", policy->name,
                          service);
    return true;
}

static bool add_service(struct spec *spec, const char *name, const struct node *node, const struct policy *policy,
                        struct error *err)
{
    if (!json_object_get(json_object_get(policy->json, "services"), name))
        return unknown_service(name, node, policy, err);
    if (!strings_contain(&spec->services, name))
        strings_add(&spec->services, name);
    return true;
}

/* `services` lists their names, or maps each to its settings. */
static bool resolve_services(struct spec *spec, json_t *services, const struct node *node, const struct policy *policy,
                             struct error *err)
{
    if (json_array_size(services) + json_object_size(services) > SERVICES_MAX)
        return node_error(node, err, "more than the limit of %d services", SERVICES_MAX);
    for (size_t i = 0; i < json_array_size(services); i++)
        if (!add_service(spec, json_string_value(json_array_get(services, i)), node_at_index(node, i), policy, err))
            return false;
    const char *name;
    json_t *settings;
    json_object_foreach (services, name, settings) {
        const struct node *place = node_at_key(node, name);
        if (!add_service(spec, name, place, policy, err) ||
            !check_budget(name, json_object_get(settings, "budget"), node_at_key(place, "budget"), policy, err))
            return false;
    }
    spec->service_settings = json_is_object(services) ? json_incref(services) : NULL;
    return true;
}

bool access_resolve(struct spec *spec, const struct spec *opened, const json_t *settings, const struct node *node,
                    const struct policy *policy, bool fetches, struct error *err)
{
    if (!resolve_network(spec, json_object_get(settings, "network"), node_at_key(node, "network"), policy, err) ||
        !resolve_services(spec, json_object_get(settings, "services"), node_at_key(node, "services"), policy, err))
        return false;
    if (opened && !json_object_get(settings, "network")) {
        spec->network = opened->network;
        strings_extend(&spec->network_allow, (const char *const *)opened->network_allow.items);
        spec->network_forward = json_incref(opened->network_forward);
    }
    if (opened && !json_object_get(settings, "services")) {
        strings_extend(&spec->services, (const char *const *)opened->services.items);
        spec->service_settings = json_incref(opened->service_settings);
    }
    spec->needs_approval = policy_wants_approval(policy, spec->network != NETWORK_NONE, spec->services.count, fetches);
    return gateway_ports_fill(spec, node, err);
}
