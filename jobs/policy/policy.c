#include "jobs/policy/policy.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "jobs/policy/policy_files.h"

EMBEDDED(strict_yaml)
EMBEDDED(standard_yaml)
EMBEDDED(open_yaml)

static const struct {
    const char *name;
    const char *text;
} built_in[] = {{"strict", embedded_strict_yaml}, {"standard", embedded_standard_yaml}, {"open", embedded_open_yaml}};

static const char *built_in_text(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (same_text(built_in[i].name, name))
            return built_in[i].text;
    return NULL;
}

bool policy_is_built_in(const char *name)
{
    return built_in_text(name) != NULL;
}

bool policy_is_allowed(const json_t *config, const char *name)
{
    const json_t *listed = json_object_get(config, "allowed_policies");
    OWNED(strings) struct strings allowed = {0};
    json_to_strings(listed, &allowed);
    return listed ? strings_contain(&allowed, name) : same_text(name, "strict") || !policy_is_built_in(name);
}

static bool is_policy_name(const char *name)
{
    const char *at = name;
    while (isalnum((unsigned char)*at) || (at > name && *at && strchr("._-", *at)))
        at++;
    return at > name && !*at;
}

bool policy_names(const char *home, struct strings *out, struct error *err)
{
    OWNED_MEMORY char *folder = path_join(home, "policies");
    OWNED(strings) struct strings files = {0};
    if (!folder_list(folder, &files, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        strings_add(out, built_in[i].name);
    for (size_t i = 0; i < files.count; i++) {
        if (!ends_with(files.items[i], ".yaml"))
            continue;
        OWNED_MEMORY char *name = xstrndup(files.items[i], strlen(files.items[i]) - strlen(".yaml"));
        if (is_policy_name(name) && !policy_is_built_in(name))
            strings_add(out, name);
    }
    return true;
}

static bool unknown_policy(const char *home, const char *name, struct error *err)
{
    if (ends_with(name, ".yaml") || ends_with(name, ".yml"))
        return error_as(err, CODE_NOT_FOUND,
                        "unknown policy \"%.100s\"; a policy is chosen by name, so copy the file to "
                        "%s/policies/NAME.yaml and give its NAME",
                        name, home);
    OWNED(strings) struct strings known = {0};
    if (!policy_names(home, &known, err))
        return false;
    OWNED_MEMORY char *hint = schema_hint(name, &known);
    return error_as(err, CODE_NOT_FOUND, "unknown policy \"%.100s\"%s (your own are %s/policies/NAME.yaml)", name, hint,
                    home);
}

/* `asker` is the `extends` that led here, or NULL. */
static struct documents *read_policy(const char *home, const char *name, const struct node *asker, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf("%s/policies/%s.yaml", home, name);
    const char *text = built_in_text(name);
    bool on_disk = is_policy_name(name) && file_exists(path);
    if (text && on_disk) {
        error_invalid(err, "%s has the name of a built-in policy; rename it, and give it `extends: %s`", path, name);
        return NULL;
    }
    if (!text && !on_disk) {
        unknown_policy(home, name, err);
        node_blame(asker, err);
        return NULL;
    }
    return text ? documents_parse(name, text, strlen(text), err) : documents_read_settings(path, err);
}

/* Sections merge key by key, and rule files add up. Any other value, a service too, replaces the parent's. */
static void inherit(json_t *resolved, json_t *own)
{
    json_t *rules = json_object_get(json_object_get(resolved, "guardrails"), "rules");
    json_t *own_guardrails = json_object_get(own, "guardrails");
    if (rules && json_array_extend(rules, json_object_get(own_guardrails, "rules")) == 0)
        json_object_del(own_guardrails, "rules");

    json_object_del(resolved, "description");
    const char *key;
    json_t *value;
    json_object_foreach (own, key, value) {
        json_t *section = json_object_get(resolved, key);
        if (json_is_object(section) && !same_text(key, "seccomp"))
            json_object_update(section, value);
        else
            json_object_set(resolved, key, value);
    }
}

/* These two keys allow more when the operator wrote them than when they are a built-in default. */
static void note_operator_keys(json_t *resolved, const json_t *own)
{
    static const char *const keys[] = {"images", "runtimes"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!json_object_get(own, keys[i]))
            continue;
        if (!json_object_get(resolved, "set_by_operator"))
            json_object_set_new(resolved, "set_by_operator", json_object());
        json_object_set_new(json_object_get(resolved, "set_by_operator"), keys[i], json_true());
    }
}

bool policy_operator_set(const struct policy *policy, const char *key)
{
    return json_object_get(json_object_get(policy->json, "set_by_operator"), key) != NULL;
}

/* An attempt is one row, of at most 10^9 bytes in SQLite. Each stream is there raw, and as text up to thrice as long.
 */
static bool check_output_max(const char *stream, int64_t bytes, const struct node *node, struct error *err)
{
    return bytes <= 100 * MIB ||
           node_error(node_at_key(node_at_key(node, "max"), stream), err,
                      "max.%s: the store keeps at most 100M of a stream; have jobs write larger output to out/",
                      stream);
}

/* A default that the policy sets must fit its maximum. One that it inherits is lowered to fit. */
static bool settle_limits(json_t *resolved, const json_t *own, const struct node *node, const char *name,
                          struct error *err)
{
    struct limits defaults = {0}, max = {0};
    limits_apply(&defaults, json_object_get(resolved, "limits"));
    limits_apply(&max, json_object_get(resolved, "max"));
    if (!check_output_max("stdout", max.stdout_bytes, node, err) ||
        !check_output_max("stderr", max.stderr_bytes, node, err) ||
        !limits_check(json_object_get(own, "limits"), node_at_key(node, "limits"), &max, name, err))
        return false;
    limits_clamp(&defaults, &max);
    json_object_set_new(resolved, "limits", limits_to_settings(&defaults));
    return true;
}

static bool check_service_names(json_t *services, const struct node *node, struct error *err)
{
    OWNED(json) json_t *seen = json_object();
    const char *name;
    json_t *service;
    json_object_foreach (services, name, service) {
        OWNED_MEMORY char *variable = xstrdup(name);
        for (char *at = variable; *at; at++)
            *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
        if (json_text_at(seen, variable))
            return node_error(node_at_key(node, name), err,
                              "the services \"%s\" and \"%s\" would share "
                              "$SANDBATCH_SERVICE_%s; rename one",
                              json_text_at(seen, variable), name, variable);
        json_object_set_new(seen, variable, json_string(name));
    }
    return true;
}

/* Applies the policy's ancestors and then itself to `resolved`. `chain` holds the policies that led here. */
static bool resolve(const char *home, const char *name, const struct node *asker, struct strings *chain,
                    json_t *resolved, struct error *err)
{
    bool circular = strings_contain(chain, name);
    strings_add(chain, name);
    if (circular) {
        OWNED_MEMORY char *circle = strings_join(chain, " -> ");
        return node_error(asker, err, "extends goes in a circle: %s", circle);
    }
    OWNED(documents) struct documents *file = read_policy(home, name, asker, err);
    if (!file)
        return false;
    if (!file->count)
        return node_error(&((struct node){.file = file, .line = 1, .column = 1}), err,
                          "the policy is empty; start it with `extends: strict`");

    const struct node *node = file->roots[0];
    OWNED(json) json_t *own = schema_read(&policy_shape, node, "a policy", err);
    OWNED_MEMORY char *folder = path_join(home, "policies");
    if (!own || !policy_files_resolve(own, node, folder, err))
        return false;
    if (!same_text(name, "strict")) {
        if (!json_object_get(own, "extends"))
            json_object_set_new(own, "extends", json_string("strict"));
        if (!resolve(home, json_text_at(own, "extends"), node_at_key(node, "extends"), chain, resolved, err))
            return false;
    }
    if (!policy_is_built_in(name))
        note_operator_keys(resolved, own);
    inherit(resolved, own);
    if (json_is_true(json_object_get(resolved, "ca_file_only")) && !json_object_get(resolved, "ca_file"))
        return node_error(node_at_key(node, "ca_file_only"), err, "ca_file_only needs a ca_file to trust");
    return settle_limits(resolved, own, node, name, err) &&
           check_service_names(json_object_get(resolved, "services"), node_at_key(node, "services"), err);
}

static void list_credential_files(json_t *services, struct strings *out)
{
    const char *name, *header_name;
    json_t *service, *header;
    json_object_foreach (services, name, service) {
        json_object_foreach (json_object_get(service, "headers"), header_name, header) {
            if (json_text_at(header, "file"))
                strings_add(out, json_text_at(header, "file"));
        }
    }
}

static enum root_rule root_rule_of(const json_t *setting)
{
    if (json_is_string(setting))
        return ROOT_ON_OWN_KERNEL;
    return json_is_true(setting) ? ROOT_ANYWHERE : ROOT_NOWHERE;
}

/* Takes over `text`, which is `json` in its compact form. */
static struct policy *policy_from_json(json_t *json, char *text)
{
    const json_t *network = json_object_get(json, "network");
    const json_t *fetch_allow = json_object_get(json_object_get(json, "fetch"), "allow");
    struct policy *policy = xcalloc(1, sizeof(*policy));
    *policy = (struct policy){
        .json = json_incref(json),
        .text = text,
        .name = json_text_at(json, "name"),
        .root = root_rule_of(json_object_get(json, "root")),
        .executable_workspace = json_is_true(json_object_get(json, "executable_workspace")),
        .ip_sockets = json_is_true(json_object_get(json, "ip_sockets")),
        .seccomp = json_object_get(json, "seccomp"),
        .oci_runtime = json_text_at(json, "oci_runtime"),
        .snapshots = json_is_true(json_object_get(json, "snapshots")),
        .trace = json_is_true(json_object_get(json, "trace")),
        .network_full = json_is_true(json_object_get(network, "full")),
        .binary_inputs = same_text(json_text_at(json, "binary_inputs"), "allow"),
        .guardrails = json_object_get(json, "guardrails"),
        .ca_file = json_text_at(json, "ca_file"),
    };
    limits_apply(&policy->defaults, json_object_get(json, "limits"));
    limits_apply(&policy->max, json_object_get(json, "max"));
    json_to_strings(json_object_get(json, "images"), &policy->images);
    json_to_strings(json_object_get(json, "runtimes"), &policy->runtimes);
    json_to_strings(json_object_get(network, "allow"), &policy->network_allow);
    json_to_strings(fetch_allow ? fetch_allow : json_object_get(network, "allow"), &policy->fetch_allow);
    list_credential_files(json_object_get(json, "services"), &policy->credential_files);
    const char *url;
    json_t *login;
    json_object_foreach (json_object_get(json_object_get(json, "fetch"), "logins"), url, login)
        if (json_text_at(login, "file"))
            strings_add(&policy->credential_files, json_text_at(login, "file"));
    return policy;
}

/* The resolved policy, with the text of its headers still in it. */
static json_t *resolve_named(const char *home, const char *name, struct error *err)
{
    OWNED(strings) struct strings chain = {0};
    OWNED(strings) struct strings runtimes = {0};
    strings_extend(&runtimes, runtime_shape.choices);
    OWNED(json)
    json_t *json = json_pack("{s:o s:o}", "name", json_lossy_text(name), "runtimes", json_from_strings(&runtimes));
    return resolve(home, name, NULL, &chain, json, err) ? TAKE(json) : NULL;
}

struct policy *policy_load(const char *home, const char *name, struct error *err)
{
    OWNED(json) json_t *json = resolve_named(home, name, err);
    if (!json)
        return NULL;
    const char *service_name, *header_name;
    json_t *service, *header;
    json_object_foreach (json_object_get(json, "services"), service_name, service) {
        json_t *headers = json_object_get(service, "headers");
        json_object_foreach (headers, header_name, header)
            if (json_is_string(header))
                json_object_set_new(headers, header_name, json_pack("{sb}", "in_policy_file", true));
    }
    return policy_from_json(json, json_compact(json));
}

static bool has_header_in_file(const json_t *service)
{
    const char *name;
    json_t *header;
    json_object_foreach (json_object_get(service, "headers"), name, header)
        if (json_object_get(header, "in_policy_file"))
            return true;
    return false;
}

json_t *policy_with_headers(const char *home, const struct policy *policy, const struct strings *services,
                            struct error *err)
{
    OWNED(json) json_t *json = json_deep_copy(policy->json);
    OWNED(json) json_t *current = NULL;
    const char *name;
    json_t *service;
    json_object_foreach (json_object_get(json, "services"), name, service) {
        if ((services && !strings_contain(services, name)) || !has_header_in_file(service))
            continue;
        if (!current)
            current = resolve_named(home, policy->name, err);
        if (!current) {
            error_prefix(err, "the headers of service %s are read from its policy", name);
            err->kind = ERROR_INVALID;
            return NULL;
        }
        /* Headers that are meant for another URL must not go to this one. */
        const json_t *now = json_object_get(json_object_get(current, "services"), name);
        if (!same_text(json_text_at(now, "url"), json_text_at(service, "url"))) {
            error_invalid(err,
                          "the headers of service %s are read from policy \"%s\", which no longer has it at the same "
                          "url; put that back, or submit the job again",
                          name, policy->name);
            return NULL;
        }
        json_object_del(service, "headers");
        json_object_set(service, "headers", json_object_get(now, "headers"));
    }
    return TAKE(json);
}

struct policy *policy_restore(const char *text, struct error *err)
{
    OWNED(json) json_t *json = json_loads(text, 0, NULL);
    if (json_text_at(json, "name") && json_object_get(json, "max"))
        return policy_from_json(json, xstrdup(text));
    error_as(err, CODE_DAMAGED,
             "the stored policy is damaged; submit the job again, or restore the store from a backup");
    return NULL;
}

bool policy_check_fetch(const struct policy *policy, const struct url *url, struct error *err)
{
    if (host_patterns_match(&policy->fetch_allow, &url->endpoint))
        return true;
    return error_as(err, CODE_NOT_PERMITTED,
                    "policy \"%s\" does not allow fetching from %s; use --policy standard, or a policy that lists it "
                    "under fetch.allow",
                    policy->name, endpoint_text(&url->endpoint, url->tls ? 443 : 80).text);
}

bool policy_wants_approval(const struct policy *policy, bool network, bool services, bool fetch)
{
    OWNED(strings) struct strings asked = {0};
    json_to_strings(json_object_get(policy->json, "approval"), &asked);
    /* A URL can carry data out as a connection can, so `network` covers url inputs too. */
    return same_text(json_text_at(policy->json, "approval"), "required") ||
           ((network || fetch) && strings_contain(&asked, "network")) ||
           (services && strings_contain(&asked, "services")) || (fetch && strings_contain(&asked, "fetch"));
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    json_decref(policy->json);
    free(policy->text);
    strings_cleanup(&policy->images);
    strings_cleanup(&policy->runtimes);
    strings_cleanup(&policy->network_allow);
    strings_cleanup(&policy->fetch_allow);
    strings_cleanup(&policy->credential_files);
    free(policy);
}
