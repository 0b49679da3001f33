#include "runtimes/docker_guard/bodies.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"
#include "runtimes/sandbox/machine.h"

EMBEDDED(docker_fields_json)

bool guard_is_name(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == text || !strchr("_.-", *c)))
            return false;
    return *text;
}

bool guard_is_image(const char *text)
{
    const char *colon = strchrnul(text, ':');
    OWNED_MEMORY char *name = xstrndup(text, (size_t)(colon - text));
    return guard_is_name(name) && (!*colon || guard_is_name(colon + 1));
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

/* Values that need more than a rule. */

static void set_text(json_t *object, const char *key, char *owned_text)
{
    json_object_set_new(object, key, json_lossy_text(owned_text));
    free(owned_text);
}

static bool prefix_image(const struct guard_settings *settings, json_t *body, struct error *err)
{
    const char *image = json_text_at(body, "Image");
    if (!image || !guard_is_image(image))
        return error_invalid(err, "Image must be NAME or NAME:TAG, as it was imported through this guard");
    set_text(body, "Image", xasprintf(GUARD_IMAGE_PREFIX "%s", settings->name, image));
    return true;
}

static bool enforce_isolation(const struct guard_settings *settings, json_t *host, struct error *err)
{
    if (!same_text(json_text_at(host, "NetworkMode"), "none"))
        return error_invalid(err, "HostConfig.NetworkMode must be none");
    const char *asked = json_text_at(host, "Runtime"), *required = settings->oci_runtime;
    if (!asked || !*asked) {
        set_text(host, "Runtime", xstrdup(required));
        return true;
    }
    if (required)
        return same_text(asked, required) ||
               error_invalid(err, "HostConfig.Runtime must be %s; set oci_runtime in the policy", required);
    return same_text(asked, settings->default_runtime) || same_text(asked, "runsc") ||
           error_invalid(err, "HostConfig.Runtime can be %.100s only if the guard has it as --oci-runtime", asked);
}

/* The daemon would also take "bind", "dev" and propagation flags. */
static bool is_tmpfs_option(const char *option)
{
    static const char *const allowed[] = {"",       "rw",    "ro",     "exec",   "noexec",
                                          "nosuid", "nodev", "size=*", "mode=*", "[ug]id=*"};
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        if (fnmatch(allowed[i], option, 0) == 0)
            return true;
    return false;
}

static bool check_tmpfs(const json_t *host, struct error *err)
{
    const char *target;
    json_t *value;
    json_object_foreach (json_object_get(host, "Tmpfs"), target, value) {
        OWNED_MEMORY char *options = xstrdup(json_string_value(value));
        for (char *rest = options, *option; (option = strsep(&rest, ","));)
            if (!is_tmpfs_option(option))
                return error_invalid(err, "the option \"%.100s\" in HostConfig.Tmpfs is not allowed", option);
    }
    return true;
}

static bool admit_mount(const struct guard_settings *settings, json_t *mount, struct strings *volumes,
                        struct error *err)
{
    const char *source = json_text_at(mount, "Source");
    if (!source)
        return error_invalid(err, "each of HostConfig.Mounts must have a Source");
    if (same_text(json_text_at(mount, "Type"), "volume")) {
        if (!guard_is_name(source))
            return error_invalid(err, "a volume must have a plain name");
        set_text(mount, "Source", xasprintf(GUARD_VOLUME_PREFIX "%s", settings->name, source));
        strings_add(volumes, json_text_at(mount, "Source"));
        return true;
    }
    /* Only a listed path itself: a path below it could be a link to anywhere. */
    if (!strings_contain(&settings->mounts, source))
        return error_invalid(err, "the host path %.200s is not listed with --allow-mount", source);
    return json_is_true(json_object_get(mount, "ReadOnly")) ||
           error_invalid(err, "the host path %s can be mounted only read-only", source);
}

/* A job can do without these, and they would come from a path that the client chooses. */
static void drop_machine_files(json_t *mounts)
{
    for (size_t i = json_array_size(mounts); i-- > 0;) {
        const char *target = json_text_at(json_array_get(mounts, i), "Target");
        if (same_text(target, MACHINE_MEMORY_PATH) || same_text(target, MACHINE_CPUS_PATH))
            json_array_remove(mounts, i);
    }
}

json_t *guard_container_body(const struct guard_settings *settings, const struct buffer *text, struct strings *volumes,
                             struct error *err)
{
    json_error_t syntax;
    OWNED(json) json_t *body = json_loadb(buffer_text(text), text->size, JSON_REJECT_DUPLICATES, &syntax);
    if (!body) {
        error_invalid(err, "the body is not plain JSON: %s", syntax.text);
        return NULL;
    }
    OWNED(json) json_t *rules = json_loads(embedded_docker_fields_json, 0, NULL);
    json_t *host = json_object_get(body, "HostConfig");
    if (!check_fields(body, rules, "", err) || !enforce_isolation(settings, host, err) || !check_tmpfs(host, err) ||
        !prefix_image(settings, body, err))
        return NULL;
    drop_machine_files(json_object_get(host, "Mounts"));
    size_t index;
    json_t *mount;
    json_array_foreach (json_object_get(host, "Mounts"), index, mount)
        if (!admit_mount(settings, mount, volumes, err))
            return NULL;
    if (!json_is_object(json_object_get(body, "Labels")))
        json_object_set_new(body, "Labels", json_object());
    set_text(json_object_get(body, "Labels"), GUARD_LABEL, xstrdup(settings->name));
    return TAKE(body);
}
