#include "jobs/manifest/spec.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/manifest/repository.h"

const char *const network_mode_names[] = {"none", "allow", "full", NULL};
static const char *const step_names[] = {"none", "command", "put", "get", NULL};

enum member_kind { MEMBER_TEXT, MEMBER_STRINGS, MEMBER_JSON, MEMBER_FLAG, MEMBER_NUMBER };

/* The members that are stored, copied and freed by their type alone. Those that are unset or empty are not stored. */
static const struct member {
    const char *key;
    size_t offset;
    enum member_kind kind;
} members[] = {
#define MEMBER(key, name, kind)                         \
    {                                                   \
        key, offsetof(struct spec, name), MEMBER_##kind \
    }
    MEMBER("name", name, TEXT),
    MEMBER("runtime", runtime, TEXT),
    MEMBER("image", image, TEXT),
    MEMBER("image_pinned", image_pinned, FLAG),
    MEMBER("policy", policy, TEXT),
    MEMBER("workdir", workdir, TEXT),
    MEMBER("command", command, STRINGS),
    MEMBER("compile", compile, STRINGS),
    MEMBER("env", env, STRINGS),
    MEMBER("code", code, JSON),
    MEMBER("inputs", inputs, JSON),
    MEMBER("mounts", mounts, JSON),
    MEMBER("repos", repos, JSON),
    MEMBER("stdin", has_stdin, FLAG),
    MEMBER("needs_gathering", needs_gathering, FLAG),
    MEMBER("labels", labels, JSON),
    MEMBER("params", params, JSON),
    MEMBER("needs", needs, STRINGS),
    MEMBER("when", when, TEXT),
    MEMBER("key", key, TEXT),
    MEMBER("cache", cache, FLAG),
    MEMBER("state", state, TEXT),
    MEMBER("state_always", state_always, FLAG),
    MEMBER("priority", priority, NUMBER),
    MEMBER("network_allow", network_allow, STRINGS),
    MEMBER("network_forward", network_forward, JSON),
    MEMBER("services", services, STRINGS),
    MEMBER("service_settings", service_settings, JSON),
    MEMBER("replay_of", replay_of, NUMBER),
    MEMBER("needs_approval", needs_approval, FLAG),
    MEMBER("setup", setup, JSON),
    MEMBER("layers", layers, JSON),
    MEMBER("builds_setup", builds_setup, FLAG),
    MEMBER("preload", preload, STRINGS),
    MEMBER("step_path", step_path, TEXT),
    MEMBER("step_file_only", step_file_only, FLAG),
    MEMBER("compile_timeout_ms", compile_timeout_ms, NUMBER),
    MEMBER("fetch", artifacts, STRINGS),
    MEMBER("cases", cases, JSON),
    MEMBER("build_scope", build_scope, TEXT),
    MEMBER("lists_artifacts", lists_artifacts, FLAG),
    MEMBER("keep_processes", keeps_processes, FLAG),
    MEMBER("session", session, FLAG),
    MEMBER("trace", trace, FLAG),
    MEMBER("memory_chosen", chosen.memory, FLAG),
    MEMBER("disk_chosen", chosen.disk, FLAG),
#undef MEMBER
};

#define AT(type, spec, member) (*(type *)((char *)(spec) + (member)->offset))

static bool has_input(const struct spec *spec, const char *source)
{
    for (size_t i = 0; i < json_array_size(spec->inputs); i++)
        if (json_object_get(json_array_get(spec->inputs, i), source))
            return true;
    return false;
}

bool spec_fetches(const struct spec *spec)
{
    for (size_t i = 0; i < json_array_size(spec->repos); i++)
        if (repository_is_url(json_text_at(json_array_get(spec->repos, i), "repo")))
            return true;
    return has_input(spec, "url");
}

bool spec_gathers(const struct spec *spec)
{
    return spec->when || has_input(spec, "from") || spec_fetches(spec);
}

bool spec_is_dockerfile_step(const struct spec *spec)
{
    return spec->builds_setup && json_object_get(spec->setup, "step");
}

bool spec_uses_gateway(const struct spec *spec)
{
    return spec->network != NETWORK_NONE || spec->services.count;
}

struct budget spec_budget(const struct spec *spec, const struct policy *policy, const char *service)
{
    const json_t *definition = json_object_get(json_object_get(policy->json, "services"), service);
    return budget_lower(budget_from_json(json_object_get(definition, "budget")),
                        budget_from_json(json_object_get(json_object_get(spec->service_settings, service), "budget")));
}

static json_t *member_to_json(const struct spec *spec, const struct member *member)
{
    switch (member->kind) {
    case MEMBER_TEXT:
        return AT(char *, spec, member) ? json_lossy_text(AT(char *, spec, member)) : NULL;
    case MEMBER_STRINGS:
        return AT(struct strings, spec, member).count ? json_from_strings(&AT(struct strings, spec, member)) : NULL;
    case MEMBER_JSON: {
        json_t *value = AT(json_t *, spec, member);
        return json_object_size(value) || json_array_size(value) ? json_incref(value) : NULL;
    }
    case MEMBER_FLAG:
        return AT(bool, spec, member) ? json_true() : NULL;
    default:
        return AT(int64_t, spec, member) ? json_integer(AT(int64_t, spec, member)) : NULL;
    }
}

static void member_from_json(struct spec *spec, const struct member *member, json_t *value)
{
    if (member->kind == MEMBER_TEXT)
        AT(char *, spec, member) = xstrdup(json_string_value(value));
    else if (member->kind == MEMBER_STRINGS)
        json_to_strings(value, &AT(struct strings, spec, member));
    else if (member->kind == MEMBER_JSON)
        AT(json_t *, spec, member) = json_incref(value);
    else if (member->kind == MEMBER_FLAG)
        AT(bool, spec, member) = json_is_true(value);
    else
        AT(int64_t, spec, member) = json_integer_value(value);
}

static json_t *retries_to_json(const struct retries *retries)
{
    json_t *on = json_array();
    for (enum status status = 0; status < STATUS_COUNT; status++)
        if (retries->on & 1U << status)
            json_array_append_new(on, json_string(status_name(status)));
    return json_pack("{s:I, s:I, s:o}", "max", (json_int_t)retries->max, "backoff_ms", (json_int_t)retries->backoff_ms,
                     "on", on);
}

unsigned status_bits(const json_t *names)
{
    unsigned bits = 0;
    enum status status;
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_is_string(json_array_get(names, i)) &&
            status_parse(json_string_value(json_array_get(names, i)), &status))
            bits |= 1U << status;
    return bits;
}

json_t *spec_to_json(const struct spec *spec)
{
    json_t *json = json_object();
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        json_t *value = member_to_json(spec, member);
        if (value)
            json_object_set_new_nocheck(json, member->key, value);
    }
    json_object_set_new_nocheck(json, "limits", limits_to_json(&spec->limits));
    json_object_set_new_nocheck(json, "network", json_string_nocheck(network_mode_names[spec->network]));
    json_object_set_new_nocheck(json, "isolation", json_string_nocheck(spec->shared ? "shared" : "fresh"));
    if (spec->root)
        json_object_set_new_nocheck(json, "user", json_string_nocheck("root"));
    if (spec->retries.max)
        json_object_set_new_nocheck(json, "retries", retries_to_json(&spec->retries));
    if (spec->step != STEP_NONE)
        json_object_set_new_nocheck(json, "step", json_string_nocheck(step_names[spec->step]));
    return json;
}

char *spec_text(const struct spec *spec)
{
    OWNED(json) json_t *json = spec_to_json(spec);
    return json_compact(json);
}

struct spec *spec_restore(const char *text, struct error *err)
{
    OWNED(json) json_t *json = json_loads(text, 0, NULL);
    OWNED(spec) struct spec *spec = xcalloc(1, sizeof(*spec));
    for (const struct member *member = members; member < members + COUNT_OF(members); member++)
        member_from_json(spec, member, json_object_get(json, member->key));
    const json_t *retries = json_object_get(json, "retries");
    spec->retries = (struct retries){json_integer_at(retries, "max", 0), json_integer_at(retries, "backoff_ms", 0),
                                     status_bits(json_object_get(retries, "on"))};
    spec->limits = limits_from_json(json_object_get(json, "limits"));
    spec->network = choice_index(network_mode_names, json_text_at(json, "network"));
    spec->step = choice_index(step_names, json_text_at(json, "step"));
    spec->shared = same_text(json_text_at(json, "isolation"), "shared");
    spec->root = same_text(json_text_at(json, "user"), "root");
    spec->labels = spec->labels ? spec->labels : json_object();
    if (spec->name && spec->runtime && spec->image && spec->policy && spec->limits.timeout_ms > 0)
        return TAKE(spec);
    error_as(err, CODE_DAMAGED, "the stored job is damaged; submit it again, or restore the store from a backup");
    return NULL;
}

struct spec *spec_copy(const struct spec *spec)
{
    struct spec *copy = memcpy(xcalloc(1, sizeof(*copy)), spec, sizeof(*spec));
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        if (member->kind == MEMBER_TEXT) {
            AT(char *, copy, member) = xstrdup(AT(char *, spec, member));
        } else if (member->kind == MEMBER_STRINGS) {
            AT(struct strings, copy, member) = (struct strings){0};
            strings_extend(&AT(struct strings, copy, member),
                           (const char *const *)AT(struct strings, spec, member).items);
        } else if (member->kind == MEMBER_JSON) {
            json_incref(AT(json_t *, copy, member));
        }
    }
    return copy;
}

void spec_free(struct spec *spec)
{
    if (!spec)
        return;
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        if (member->kind == MEMBER_TEXT)
            free(AT(char *, spec, member));
        else if (member->kind == MEMBER_STRINGS)
            strings_cleanup(&AT(struct strings, spec, member));
        else if (member->kind == MEMBER_JSON)
            json_decref(AT(json_t *, spec, member));
    }
    free(spec);
}
