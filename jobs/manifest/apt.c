#include "jobs/manifest/apt.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/manifest/install.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/setup_files.h"
#include "jobs/policy/network_rules.h"

EMBEDDED(apt_sh)

enum { PACKAGES_MAX = 1000 };

bool apt_source_has_login(const char *text)
{
    for (const char *at = text; (at = strstr(at, "://"));) {
        at += strlen("://");
        if (memchr(at, '@', strcspn(at, " \t\n")))
            return true;
    }
    return false;
}

/* The hosts that they name may be reached, as a pip index may. */
static bool add_policy_sources(const json_t *sources, struct buffer *script, struct strings *hosts, struct error *err)
{
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const char *source = json_string_value(json_array_get(sources, i));
        if (apt_source_has_login(source))
            return error_invalid(err, "the policy's apt_sources has a login in a URL, which the packages' scripts "
                                      "could read; use a mirror that needs none");
        install_script_add_word(script, starts_with(source, "deb ") ? "add_source list" : "add_source sources", source);
        OWNED_MEMORY char *copy = xstrdup(source);
        for (char *rest = copy, *word; (word = strsep(&rest, " \t\n"));) {
            struct url url;
            if (!starts_with(word, "http://") && !starts_with(word, "https://"))
                continue;
            if (!url_parse(word, &url, err))
                return error_wrap(err, "the policy's apt_sources");
            if (!strings_contain(hosts, endpoint_text(&url.endpoint, 0).text))
                strings_add(hosts, endpoint_text(&url.endpoint, 0).text);
        }
    }
    return true;
}

/* A path may be a glob. */
static bool add_files(const struct path_access *paths, const char *pattern, json_t *code, struct strings *arguments,
                      struct error *err)
{
    OWNED(listing) struct listing listing = {0};
    if (!listing_make(paths, pattern, &listing, err))
        return false;
    for (size_t i = 0; i < listing.count; i++) {
        OWNED_MEMORY char *place = path_in_sandbox(listing.items[i].path);
        json_array_append_new(code, json_lossy_text(listing.items[i].path));
        strings_add(arguments, place);
    }
    return true;
}

static bool list_packages(const struct setup_maker *maker, const json_t *packages, bool offline, json_t *code,
                          struct strings *arguments, struct error *err)
{
    if (json_array_size(packages) > PACKAGES_MAX)
        return error_invalid(err, "more than the limit of %d packages", PACKAGES_MAX);
    for (size_t i = 0; i < json_array_size(packages); i++) {
        const char *package = json_string_value(json_array_get(packages, i));
        const bool is_file = ends_with(package, ".deb");
        if (!is_file && offline)
            return error_as(
                err, CODE_NOT_PERMITTED,
                "policy \"%s\" gives a set-up only local files, and \"%.100s\" comes from a repository; use "
                "--policy standard, or a policy that lists `apt_sources` under `setup`",
                maker->manifest->policy->name, package);
        if (!is_file)
            strings_add(arguments, package);
        else if (!add_files(maker->paths, package, code, arguments, err))
            return false;
    }
    return true;
}

static bool add_job(const struct setup_maker *maker, json_t *packages, struct error *err)
{
    struct spec *spec = maker->manifest->spec;
    const json_t *sources = json_object_get(maker->section, "apt_sources");
    OWNED(strings) struct strings hosts = {0};
    OWNED(strings) struct strings arguments = {0};
    OWNED(buffer) struct buffer script = {0};
    OWNED(json) json_t *code = json_array();
    buffer_add(&script, embedded_apt_sh);
    setup_list_hosts(maker, &hosts);
    if (!add_policy_sources(sources, &script, &hosts, err) ||
        !list_packages(maker, packages, !hosts.count && !json_array_size(sources), code, &arguments, err))
        return false;
    if (!hosts.count && !json_array_size(sources))
        install_script_add_word(&script, "add_source list", "");
    install_script_add(&script, "install_apt", &arguments);

    OWNED(json)
    json_t *job = json_pack("{ss so sO}", "language", "sh", "script", json_lossy_text(script.data), "code", code);
    OWNED(json) json_t *recipe = json_pack("{ss sO}", "action", "apt", "apt", packages);
    if (!setup_add(maker, &(struct setup_order){job, recipe, &hosts, .layers = spec->layers}, err))
        return false;
    if (!spec->layers)
        spec->layers = json_pack("{s[]}", "steps");
    json_array_append_new(json_object_get(spec->layers, "steps"),
                          json_integer((json_int_t)maker->manifest->setup->index));
    return true;
}

bool apt_add(const struct setup_maker *maker, struct error *err)
{
    const struct manifest *manifest = maker->manifest;
    json_t *packages = json_object_get(json_object_get(manifest->settings, "setup"), "apt");
    if (!setup_check_layers(maker, "setup.apt", err) || !add_job(maker, packages, err))
        return node_blame(node_at_key(node_at_key(manifest->node, "setup"), "apt"), err);
    return true;
}
