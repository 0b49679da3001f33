#include "jobs/manifest/setup.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/manifest/install.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/recipe.h"
#include "jobs/manifest/shape.h"

/* As for url inputs, a policy that does not say gives what its jobs may ask for. */
static void list_hosts(const struct policy *policy, const json_t *section, struct strings *hosts)
{
    if (json_object_get(section, "allow"))
        json_to_strings(json_object_get(section, "allow"), hosts);
    else if (policy->network_full)
        strings_add(hosts, "*:*");
    else
        strings_extend(hosts, (const char *const *)policy->network_allow.items);
}

static void set_limits(json_t *derived, const struct policy *policy, const json_t *given)
{
    struct limits limits = policy->defaults;
    limits.timeout_ms = max64(limits.timeout_ms, 15 * MINUTE_MS);
    limits.memory_bytes = max64(limits.memory_bytes, 2 * GIB);
    limits.pids = max64(limits.pids, 512);
    limits.disk_bytes = max64(limits.disk_bytes, GIB);
    limits.artifacts_bytes = max64(limits.artifacts_bytes, GIB);
    limits_clamp(&limits, &policy->max);
    limits_apply(&limits, given);
    if (!json_object_get(given, "disk")) /* which may live in memory */
        limits.disk_bytes = min64(limits.disk_bytes, limits.memory_bytes / 2);
    else if (!json_object_get(given, "artifacts"))
        limits.artifacts_bytes = limits.disk_bytes;
    if (!json_object_get(given, "memory") && json_object_get(given, "disk"))
        limits.memory_bytes = max64(limits.memory_bytes, 2 * limits.disk_bytes);
    json_object_set_new(derived, "limits", limits_to_settings(&limits));
    json_object_set_new(derived, "max", limits_to_settings(&limits));
}

/* The policy as it applies to its set-ups. Its `network` is only a ceiling: the job lists the hosts. */
static struct policy *derive_policy(const struct policy *policy, const json_t *section, struct error *err)
{
    OWNED(json) json_t *derived = json_deep_copy(policy->json);
    json_t *network = json_object_get(derived, "network");
    json_object_set_new(network, "full", json_true());
    if (json_object_get(section, "private"))
        json_object_set(network, "private", json_object_get(section, "private"));
    json_object_set_new(derived, "executable_workspace", json_true());
    set_limits(derived, policy, json_object_get(section, "limits"));
    OWNED_MEMORY char *text = json_compact(derived);
    return policy_restore(text, err);
}

static void add_call(struct buffer *script, const char *start, const char *word)
{
    install_script_add(script, start, &(struct strings){(char *[]){(char *)word}, 1});
}

static void add_steps(struct buffer *script, struct recipe *recipe, bool offline)
{
    const char *run = json_text_at(recipe->settings, "run");
    const char *project = recipe->npm_project ? recipe->npm_project : "/workspace";
    buffer_add(script, offline ? "begin\nexport PIP_NO_INDEX=1 npm_config_offline=true\ntrap explain_offline EXIT\n"
                               : "begin\n");
    if (recipe->pip.count || recipe->pip_flags.count) {
        strings_add(&recipe->pip_flags, "--");
        strings_extend(&recipe->pip_flags, (const char *const *)recipe->pip.items);
        install_script_add(script, offline ? "install_pip --no-build-isolation" : "install_pip", &recipe->pip_flags);
    }
    add_call(script, "set --", project);
    if (recipe->npm_project)
        buffer_printf(script, "install_npm \"$1\" %s\n", recipe->npm_locked ? "ci" : "install");
    if (recipe->npm.count)
        install_script_add(script, "install_npm \"$1\" install --", &recipe->npm);
    if (recipe->npm_project || recipe->npm.count)
        buffer_add(script, "keep_node_modules \"$1\"\n");
    buffer_add(script, "trap - EXIT\n");
    if (run)
        add_call(script, "sh -ec", run);
    buffer_add(script, run ? "compile_python\nfinish\n" : "finish\n");
}

/* The manifest of the job that builds it, as text. */
static char *describe_build(struct recipe *recipe, const struct policy *policy, const json_t *section,
                            struct error *err)
{
    OWNED(strings) struct strings hosts = {0};
    OWNED(buffer) struct buffer script = {0};
    list_hosts(policy, section, &hosts);
    if (!install_script_begin(&script, section, &hosts, err))
        return NULL;
    if (!hosts.count && recipe->remote && !recipe->has_find_links) {
        error_as(err, CODE_NOT_PERMITTED,
                 "policy \"%s\" gives a set-up only local files, and \"%.100s\" comes from an index; use --policy "
                 "standard, or a policy that lists the index under `setup`",
                 policy->name, recipe->remote);
        return NULL;
    }
    add_steps(&script, recipe, !hosts.count);
    OWNED(json)
    json_t *manifest =
        json_pack("{ss ss so so s{so}}", "name", "setup", "language", "sh", "script", json_lossy_text(script.data),
                  "code", json_from_strings(&recipe->files), "network", "allow", json_from_strings(&hosts));
    return json_compact(manifest);
}

static bool prepare_build(struct setup *setup, const char *text, const struct envelope *envelope,
                          const struct path_access *paths, struct tar *tar, struct error *err)
{
    struct manifest *build = &setup->build;
    const struct request request = {0};
    if (!(setup->file = documents_parse(NULL, text, strlen(text), err)))
        return false;
    *build = (struct manifest){.node = setup->file->roots[0], .policy = setup->policy};
    return (build->settings = schema_read(&manifest_shape, build->node, "a job", err)) &&
           manifest_resolve(build, envelope, &request, paths, err) && manifest_pack(build, &request, paths, tar, err);
}

static void add_identity(json_t *set, const struct stat *status)
{
    OWNED_MEMORY char *identity = file_identity(status);
    json_object_set_new(set, identity, json_true());
}

/* Adds an input's file or folder, or the files that its glob matches. Packing has reported what is wrong with it. */
static void add_input(json_t *set, const struct path_access *paths, const char *path, bool may_be_glob)
{
    struct error unused;
    OWNED(found_path) struct found_path found = {.fd = -1};
    OWNED(listing) struct listing listing = {0};
    if (path_access_find(paths, path, &found, &unused) == ACCESS_OK)
        add_identity(set, &found.status);
    else if (may_be_glob && listing_make(paths, path, &listing, &unused))
        for (size_t i = 0; i < listing.count; i++)
            add_input(set, paths, listing.items[i].path, false);
}

/* A set-up's folder, such as the "." of `pip: .`, may hold these too. */
static json_t *identify_inputs(const struct manifest *manifest, const struct request *request,
                               const struct path_access *paths)
{
    json_t *set = json_object();
    OWNED(json) json_t *seen = json_object();
    OWNED(json) json_t *inputs = json_array();
    json_array_extend(inputs, json_object_get(manifest->settings, "inputs"));
    json_array_append(inputs, json_object_get(manifest->settings, "stdin"));
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *template = json_text_at(json_array_get(inputs, i), "path");
        const size_t fillings = !template ? 0 : strstr(template, "${{") ? manifest->matrix.count : 1;
        for (size_t combination = 0; combination < fillings; combination++) {
            OWNED_MEMORY char *path = matrix_fill_text(&manifest->matrix, combination, template);
            if (!json_object_get(seen, path))
                add_input(set, paths, path, true);
            json_object_set_new_nocheck(seen, path, json_true());
        }
    }
    for (size_t i = 0; i < request->attachment_count; i++) {
        const struct attachment *attachment = &request->attachments[i];
        struct stat status;
        if (attachment->role != ATTACH_CODE && attachment->file && stat(attachment->file, &status) == 0)
            add_identity(set, &status);
    }
    return set;
}

bool setup_prepare(struct manifest *manifest, const struct envelope *envelope, const struct request *request,
                   const struct path_access *paths, struct tar *tar, struct error *err)
{
    if (!json_object_get(manifest->settings, "setup"))
        return true;
    struct path_access own_paths = *paths;
    own_paths.credentials = &manifest->policy->credential_files;
    OWNED(recipe) struct recipe recipe = {0};
    if (!recipe_read(&recipe, manifest, &own_paths, err))
        return false;
    if (!recipe.settings) {
        findings_add(&manifest->findings, "setup", "empty", "left_out",
                     "it names nothing to install; auto reads a PEP 723 block, or the requirements.txt or package.json "
                     "in `code`");
        return true;
    }

    OWNED(json) json_t *section = json_object();
    json_object_update(section, json_object_get(manifest->policy->json, "setup"));
    json_object_update(section, envelope->package_indexes);
    OWNED_MEMORY char *text = describe_build(&recipe, manifest->policy, section, err);
    const struct envelope same_runtime = {.config = envelope->config, .runtime = manifest->spec->runtime};
    OWNED(json) json_t *inputs = recipe.files.count ? identify_inputs(manifest, request, &own_paths) : NULL;
    own_paths.unlisted = inputs;
    struct setup *setup = manifest->setup = xcalloc(1, sizeof(*setup));
    if (!text || !(setup->policy = derive_policy(manifest->policy, section, err)) ||
        !prepare_build(setup, text, &same_runtime, &own_paths, tar, err))
        return node_blame(node_at_key(manifest->node, "setup"), err);

    json_object_set_new(recipe.settings, "pack_sha256", json_string(setup->build.variants->pack.sha256.hex));
    manifest->spec->setup = json_incref(recipe.settings);
    setup->build.spec->setup = json_incref(recipe.settings);
    setup->build.spec->builds_setup = true;
    return true;
}

void setup_free(struct setup *setup)
{
    if (!setup)
        return;
    manifest_cleanup(&setup->build);
    policy_free(setup->policy);
    documents_free(setup->file);
    free(setup);
}
