#include "runtimes/gateway/guard/bodies.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "jobs/base/embedded.h"

EMBEDDED(docker_fields_json)

bool guard_is_name(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == text || !strchr("_.-", *c)))
            return false;
    return *text;
}

/* Fields. */

static bool is_unset(const json_t *value)
{
    return json_is_false(value) || (json_is_integer(value) && !json_integer_value(value)) ||
           same_text(json_string_value(value), "") || (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

static bool fits_simple_rule(const json_t *value, const json_t *rule)
{
    size_t index;
    const json_t *choice;
    json_array_foreach (rule, index, choice)
        if (json_equal(value, choice))
            return true;
    const char *type = json_string_value(rule);
    return (same_text(type, "string") && json_is_string(value)) ||
           (same_text(type, "number") && json_is_integer(value)) ||
           (same_text(type, "boolean") && json_is_boolean(value)) || (same_text(type, "unset") && is_unset(value));
}

/* It recurses no deeper than the rules are. */
static bool check_fields(json_t *value, const json_t *rule, const char *path, struct error *err)
{
    if (json_is_null(value))
        return true;
    if (!json_is_object(rule))
        return fits_simple_rule(value, rule) || error_invalid(err, "that value of %s is not allowed", path);
    const json_t *item_rule = json_object_get(rule, "[]");
    if (item_rule ? !json_is_array(value) : !json_is_object(value))
        return error_invalid(err, "%s must be %s", *path ? path : "the body", item_rule ? "a list" : "an object");

    size_t index;
    const char *name;
    json_t *member;
    json_array_foreach (value, index, member)
        if (!check_fields(member, item_rule, path, err))
            return false;
    json_object_foreach (value, name, member) {
        OWNED_MEMORY char *member_path = xasprintf("%s%s%.100s", path, *path ? "." : "", name);
        const json_t *member_rule = json_object_get(rule, json_object_get(rule, "*") ? "*" : name);
        if (!member_rule)
            return error_invalid(err, "the field %s is not known", member_path);
        if (!check_fields(member, member_rule, member_path, err))
            return false;
    }
    return true;
}

static json_t *read_body(const struct guard_settings *settings, const struct buffer *text, const char *kind,
                         struct error *err)
{
    json_error_t syntax;
    OWNED(json) json_t *body = json_loadb(buffer_text(text), text->size, JSON_REJECT_DUPLICATES, &syntax);
    if (!body) {
        error_invalid(err, "the body is not plain JSON: %s", syntax.text);
        return NULL;
    }
    OWNED(json) json_t *rules = json_loads(embedded_docker_fields_json, 0, NULL);
    if (!check_fields(body, json_object_get(rules, kind), "", err))
        return NULL;
    if (!json_is_object(json_object_get(body, "Labels")))
        json_object_set_new(body, "Labels", json_object());
    json_object_set_new(json_object_get(body, "Labels"), GUARD_LABEL, json_lossy_text(settings->name));
    return TAKE(body);
}

/* Values that need more than a rule. */

static bool matches_any(const char *word, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, word, 0) != 0)
        patterns++;
    return *patterns;
}

static void split(const char *text, const char *separator, struct strings *out)
{
    OWNED_MEMORY char *copy = xstrdup(text);
    for (char *rest = copy; rest;)
        strings_add(out, strsep(&rest, separator));
}

static bool check_options(const char *text, const char *const *allowed, const char *field, struct error *err)
{
    OWNED(strings) struct strings options = {0};
    split(text, ",", &options);
    for (size_t i = 0; i < options.count; i++)
        if (*options.items[i] && !matches_any(options.items[i], allowed))
            return error_invalid(err, "the option \"%.100s\" in HostConfig.%s is not allowed", options.items[i], field);
    return true;
}

static bool check_isolation(const struct guard_settings *settings, const json_t *host, struct error *err)
{
    if (!same_text(json_text_at(host, "NetworkMode"), "none"))
        return error_invalid(err, "HostConfig.NetworkMode must be none");
    const char *runtime = json_text_at(host, "Runtime");
    if (settings->oci_runtime && !same_text(runtime, settings->oci_runtime))
        return error_invalid(err, "HostConfig.Runtime must be %s; set oci_runtime in the policy",
                             settings->oci_runtime);
    if (!settings->oci_runtime && runtime && *runtime && !same_text(runtime, "runsc"))
        return error_invalid(err, "HostConfig.Runtime can be %.100s only if the guard has it as --oci-runtime",
                             runtime);

    static const char *const security[] = {"no-new-privileges", "no-new-privileges[:=]true", NULL};
    OWNED(strings) struct strings options = {0};
    json_to_strings(json_object_get(host, "SecurityOpt"), &options);
    for (size_t i = 0; i < options.count; i++)
        if (!matches_any(options.items[i], security))
            return error_invalid(err, "HostConfig.SecurityOpt can hold only no-new-privileges");
    return true;
}

static bool check_tmpfs(const json_t *host, struct error *err)
{
    /* The daemon would also take "bind", "dev" and propagation flags. */
    static const char *const allowed[] = {"rw",     "ro",     "exec",  "noexec", "nosuid",      "nodev",
                                          "size=*", "mode=*", "uid=*", "gid=*",  "nr_inodes=*", NULL};
    const char *target;
    json_t *options;
    json_object_foreach (json_object_get(host, "Tmpfs"), target, options)
        if (json_is_string(options) && !check_options(json_string_value(options), allowed, "Tmpfs", err))
            return false;
    return true;
}

/* Only a listed path itself: a path below it could be a link to anywhere. */
static bool check_host_mount(const struct guard_settings *settings, const char *source, bool read_only,
                             struct error *err)
{
    if (!source || !strings_contain(&settings->mounts, source))
        return error_invalid(err, "the host path %.200s is not listed with --allow-mount", source ? source : "");
    return read_only || error_invalid(err, "the host path %s can be mounted only read-only", source);
}

static bool check_volume_name(const char *name, struct error *err)
{
    return (name && guard_is_name(name)) || error_invalid(err, "a volume must have a plain name");
}

static bool add_volume(const char *name, struct strings *volumes, struct error *err)
{
    if (!check_volume_name(name, err))
        return false;
    strings_add(volumes, name);
    return true;
}

static bool check_bind(const struct guard_settings *settings, const char *bind, struct strings *volumes,
                       struct error *err)
{
    static const char *const allowed[] = {"ro", "rw", "nocopy", NULL};
    OWNED(strings) struct strings parts = {0};
    split(bind, ":", &parts);
    if (parts.count < 2 || parts.count > 3)
        return error_invalid(err, "each of HostConfig.Binds must be SOURCE:TARGET or SOURCE:TARGET:OPTIONS");
    const char *source = parts.items[0], *options = parts.count == 3 ? parts.items[2] : "";
    if (!check_options(options, allowed, "Binds", err))
        return false;
    return source[0] == '/' ? check_host_mount(settings, source, same_text(options, "ro"), err)
                            : add_volume(source, volumes, err);
}

static bool check_mounts(const struct guard_settings *settings, const json_t *host, struct strings *volumes,
                         struct error *err)
{
    OWNED(strings) struct strings binds = {0};
    json_to_strings(json_object_get(host, "Binds"), &binds);
    for (size_t i = 0; i < binds.count; i++)
        if (!check_bind(settings, binds.items[i], volumes, err))
            return false;
    size_t index;
    const json_t *mount;
    json_array_foreach (json_object_get(host, "Mounts"), index, mount) {
        const char *source = json_text_at(mount, "Source");
        bool allowed = same_text(json_text_at(mount, "Type"), "volume")
                           ? add_volume(source, volumes, err)
                           : check_host_mount(settings, source, json_is_true(json_object_get(mount, "ReadOnly")), err);
        if (!allowed)
            return false;
    }
    return true;
}

json_t *guard_container_body(const struct guard_settings *settings, const struct buffer *text, struct strings *volumes,
                             struct error *err)
{
    OWNED(json) json_t *body = read_body(settings, text, "container", err);
    const json_t *host = json_object_get(body, "HostConfig");
    bool allowed = body && check_isolation(settings, host, err) && check_tmpfs(host, err) &&
                   check_mounts(settings, host, volumes, err);
    return allowed ? TAKE(body) : NULL;
}

json_t *guard_volume_body(const struct guard_settings *settings, const struct buffer *text, struct error *err)
{
    OWNED(json) json_t *body = read_body(settings, text, "volume", err);
    return body && check_volume_name(json_text_at(body, "Name"), err) ? TAKE(body) : NULL;
}
