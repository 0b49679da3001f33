#include "batch/mcp/installers.h"

#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/policy/network_rules.h"

/* Its commands empty no_proxy, so that an index on the host's loopback is not looked for on the sandbox's. */
EMBEDDED(installers_json)

static bool use_index(json_t *installer, const char *address, struct error *err)
{
    struct url url;
    if (!url_parse(address, &url, err))
        return false;
    const struct endpoint_text host = endpoint_text(&url.endpoint, url.tls ? 443 : 80);
    const char *plain_http_flag = json_text_at(installer, "plain_http_flag");
    json_t *command = json_object_get(installer, "command");
    json_array_append_new(command, json_sprintf("%s=%s", json_text_at(installer, "index_flag"), address));
    if (plain_http_flag && !url.tls)
        json_array_append_new(command, json_sprintf("%s=%s", plain_http_flag, host.text));
    json_object_set_new(installer, "hosts", json_pack("[s]", endpoint_text(&url.endpoint, 0).text));
    return true;
}

static const char *first_refused(const json_t *hosts, const struct policy *policy)
{
    for (size_t i = 0; i < json_array_size(hosts) && !policy->network_full; i++) {
        const char *host = json_string_value(json_array_get(hosts, i));
        if (!host_pattern_within(host, &policy->network_allow))
            return host;
    }
    return NULL;
}

/* Where a manager's own index is, only that manager can say, once it is in a sandbox. */
static bool may_reach_own_index(const json_t *installer, const struct policy *policy)
{
    bool hinted = false;
    for (size_t i = 0; i < policy->network_allow.count; i++)
        hinted |= strstr(policy->network_allow.items[i], json_text_at(installer, "hint")) != NULL;
    return hinted || policy->network_full || host_pattern_within("any.invalid", &policy->network_allow);
}

json_t *installers_allowed(const struct policy *policy, const json_t *indexes, struct error *err)
{
    OWNED(json) json_t *all = json_loads(embedded_installers_json, 0, NULL);
    OWNED(json) json_t *allowed = json_object();
    const char *manager;
    json_t *installer;
    json_object_foreach (all, manager, installer) {
        const char *index = json_text_at(indexes, manager);
        if (index && !use_index(installer, index, err)) {
            error_prefix(err, "the index for %s", manager);
            return NULL;
        }
        const char *refused = first_refused(json_object_get(installer, "hosts"), policy);
        if (refused) {
            error_as(err, CODE_NOT_PERMITTED,
                     "policy \"%s\" does not let %s reach %s; choose a --policy that lists it under network.allow",
                     policy->name, manager, refused);
            return NULL;
        }
        if (index || may_reach_own_index(installer, policy))
            json_object_set(allowed, manager, installer);
    }
    return TAKE(allowed);
}
