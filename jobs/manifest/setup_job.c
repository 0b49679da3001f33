#include "jobs/manifest/setup_job.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/manifest/shape.h"
#include "jobs/policy/network_rules.h"

/* As for url inputs, a policy that does not say gives what its jobs may ask for. */
void setup_list_hosts(const struct setup_maker *maker, struct strings *hosts)
{
    const struct policy *policy = maker->manifest->policy;
    if (json_object_get(maker->section, "allow"))
        json_to_strings(json_object_get(maker->section, "allow"), hosts);
    else if (policy->network_full)
        strings_add(hosts, "*:*");
    else
        strings_extend(hosts, (const char *const *)policy->network_allow.items);
}

bool setup_check_layers(const struct setup_maker *maker, const char *what, struct error *err)
{
    const struct manifest *manifest = maker->manifest;
    if (runtime_named(manifest->spec->runtime)->remote)
        return error_invalid(err,
                             "%s does not work on %s, whose nodes pull their own images; push an image to a "
                             "registry, and name that",
                             what, manifest->spec->runtime);
    return !json_is_false(json_object_get(maker->section, "root")) ||
           error_as(err, CODE_NOT_PERMITTED,
                    "%s runs as root in its sandbox, and policy \"%s\" has `setup: {root: false}`", what,
                    manifest->policy->name);
}

static void set_limits(json_t *derived, const struct policy *policy, const json_t *given, bool writes_to_disk)
{
    struct limits limits = policy->defaults;
    limits.timeout_ms = max64(limits.timeout_ms, 15 * MINUTE_MS);
    limits.memory_bytes = max64(limits.memory_bytes, 2 * GIB);
    limits.pids = max64(limits.pids, 512);
    limits.disk_bytes = max64(limits.disk_bytes, GIB);
    limits.artifacts_bytes = max64(limits.artifacts_bytes, GIB);
    limits_clamp(&limits, &policy->max);
    limits_apply(&limits, given);
    if (!json_object_get(given, "disk") && writes_to_disk)
        limits.disk_bytes = min64(max64(limits.disk_bytes, 8 * GIB), policy->max.disk_bytes);
    else if (!json_object_get(given, "disk")) /* which may live in memory */
        limits.disk_bytes = min64(limits.disk_bytes, limits.memory_bytes / 2);
    if (!json_object_get(given, "artifacts") && (writes_to_disk || json_object_get(given, "disk")))
        limits.artifacts_bytes = limits.disk_bytes;
    if (!json_object_get(given, "memory") && json_object_get(given, "disk"))
        limits.memory_bytes = max64(limits.memory_bytes, 2 * limits.disk_bytes);
    json_object_set_new(derived, "limits", limits_to_settings(&limits));
    json_object_set_new(derived, "max", limits_to_settings(&limits));
}

/* The policy as it applies to its set-ups. Its `network` is only a ceiling: the job lists the hosts. */
static struct policy *derive_policy(const struct setup_maker *maker, json_t *services, bool makes_layer,
                                    struct error *err)
{
    const struct policy *policy = maker->manifest->policy;
    OWNED(json) json_t *derived = json_deep_copy(policy->json);
    json_object_update(json_object_get(derived, "services"), services);
    json_t *network = json_object_get(derived, "network");
    json_object_set_new(network, "full", json_true());
    if (json_object_get(maker->section, "private"))
        json_object_set(network, "private", json_object_get(maker->section, "private"));
    json_object_set_new(derived, "executable_workspace", json_true());
    if (makes_layer && json_is_true(json_object_get(maker->section, "root")))
        json_object_set_new(derived, "root", json_true());
    else if (makes_layer && policy->root == ROOT_NOWHERE)
        json_object_set_new(derived, "root", json_string("own_kernel"));
    set_limits(derived, policy, json_object_get(maker->section, "limits"),
               makes_layer && runtime_named(maker->manifest->spec->runtime)->files_on_disk);
    OWNED_MEMORY char *text = json_compact(derived);
    return policy_restore(text, err);
}

/* A client asks no proxy for 127.0.0.1 or localhost, so such a port of the sandbox leads to the same one of the host.
 */
static json_t *forward_loopback(const struct strings *hosts)
{
    json_t *forward = json_object();
    for (size_t i = 0; i < hosts->count; i++) {
        struct endpoint endpoint;
        if (!endpoint_parse(hosts->items[i], 0, &endpoint, IGNORED_ERROR) || endpoint.port < 1024)
            continue;
        OWNED_MEMORY char *port = xasprintf("%d", endpoint.port);
        if (same_text(endpoint.host, "127.0.0.1") || same_text(endpoint.host, "localhost"))
            json_object_set_new(forward, port, json_string(hosts->items[i]));
    }
    return forward;
}

static char *describe_job(const struct setup_order *order, bool makes_layer)
{
    json_t *job = order->job, *names = json_array(), *service;
    json_object_set_new(job, "name", json_string("setup"));
    if (makes_layer)
        json_object_set_new(job, "user", json_string("root"));
    json_object_set_new(job, "network", json_pack("{so}", "allow", json_from_strings(order->hosts)));
    OWNED(json) json_t *forward = forward_loopback(order->hosts);
    if (json_object_size(forward))
        json_object_set(json_object_get(job, "network"), "forward", forward);
    const char *name;
    json_object_foreach (order->services, name, service)
        json_array_append_new(names, json_string(name));
    json_object_set_new(job, "services", names);
    return json_compact(job);
}

static bool prepare_job(struct setup *setup, const struct setup_maker *maker, const struct setup_order *order,
                        struct error *err)
{
    const bool makes_layer = json_object_get(order->recipe, "action");
    const struct envelope same_runtime = {.config = maker->envelope->config, .runtime = maker->manifest->spec->runtime};
    const struct request request = {.attachments = order->attachment, .attachment_count = order->attachment != NULL};
    OWNED_MEMORY char *text = describe_job(order, makes_layer);
    setup->policy = derive_policy(maker, order->services, makes_layer, err);
    setup->file = setup->policy ? documents_parse(NULL, text, strlen(text), err) : NULL;
    if (!setup->file)
        return false;
    struct manifest *build = &setup->build;
    *build = (struct manifest){.node = setup->file->roots[0], .policy = setup->policy};
    build->settings = schema_read(&manifest_shape, build->node, "a job", err);
    return build->settings && manifest_resolve(build, &same_runtime, &request, maker->paths, err) &&
           manifest_pack(build, &request, maker->paths, maker->tar, err);
}

bool setup_add(const struct setup_maker *maker, const struct setup_order *order, struct error *err)
{
    struct manifest *manifest = maker->manifest;
    struct setup *setup = xcalloc(1, sizeof(*setup));
    *setup = (struct setup){.before = manifest->setup, .index = manifest->setup ? manifest->setup->index + 1 : 0};
    manifest->setup = setup;
    if (!prepare_job(setup, maker, order, err))
        return false;

    json_object_set_new(order->recipe, "pack_sha256", json_string(setup->build.variants->pack.sha256.hex));
    if (setup->before) { /* so that equal recipes mean equal chains */
        OWNED(json) json_t *before = spec_to_json(setup->before->build.spec);
        OWNED_MEMORY char *text = json_compact(before);
        json_object_set_new(order->recipe, "after", json_string(digest_of(text, strlen(text)).hex));
    }
    json_decref(manifest->spec->setup);
    manifest->spec->setup = json_incref(order->recipe);
    struct spec *spec = setup->build.spec;
    spec->setup = json_incref(order->recipe);
    spec->layers = json_deep_copy(order->layers);
    spec->builds_setup = true;
    spec->image_pinned = manifest->spec->image_pinned;
    return true;
}

void setup_free(struct setup *setup)
{
    if (!setup)
        return;
    setup_free(setup->before);
    manifest_cleanup(&setup->build);
    policy_free(setup->policy);
    documents_free(setup->file);
    free(setup);
}
