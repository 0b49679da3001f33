#include "batch/mcp/installers.h"

#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/policy/network_rules.h"

EMBEDDED(installers_json)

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
        const char *index = json_text_at(indexes, json_text_at(installer, "index"));
        struct url url;
        if (index && !url_parse(index, &url, err)) {
            error_prefix(err, "the index for %s", manager);
            return NULL;
        }
        if (index && !policy->network_full && !host_patterns_match(&policy->network_allow, &url.endpoint)) {
            error_as(err, CODE_NOT_PERMITTED,
                     "policy \"%s\" does not let %s reach %s; choose a --policy that lists it under network.allow",
                     policy->name, manager, endpoint_text(&url.endpoint, 0).text);
            return NULL;
        }
        if (index)
            json_object_set_new(installer, "hosts", json_pack("[s]", endpoint_text(&url.endpoint, 0).text));
        if (index || may_reach_own_index(installer, policy))
            json_object_set(allowed, manager, installer);
    }
    return TAKE(allowed);
}
