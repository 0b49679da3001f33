#include "jobs/manifest/setup.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/manifest/index_login.h"
#include "jobs/manifest/install.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/recipe.h"
#include "jobs/manifest/shape.h"
#include "jobs/policy/network_rules.h"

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
static struct policy *derive_policy(const struct policy *policy, const json_t *section, json_t *services,
                                    struct error *err)
{
    OWNED(json) json_t *derived = json_deep_copy(policy->json);
    json_object_update(json_object_get(derived, "services"), services);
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
    buffer_add(script, start);
    install_script_quote(script, word);
    buffer_add(script, "\n");
}

static bool leaves_project_files(const struct npm_project *project)
{
    return project->runs_scripts || project->has_workspaces;
}

static void add_npm_steps(struct buffer *script, const struct recipe *recipe)
{
    const struct npm_project *project = &recipe->project;
    if (leaves_project_files(project))
        buffer_add(script, "mark_project_files\n");
    if (project->folder)
        buffer_printf(script, "install_npm \"$project\" %s\n", project->locked ? "ci" : "install");
    if (recipe->npm.count)
        install_script_add(script, "install_npm \"$project\" install --", &recipe->npm);
    if (leaves_project_files(project))
        buffer_add(script, "keep_project_files \"$project\"\n");
    if (project->folder || recipe->npm.count)
        buffer_add(script, "keep_node_modules \"$project\"\n");
}

static void add_steps(struct buffer *script, struct recipe *recipe, json_t *services, bool offline)
{
    const char *run = json_text_at(recipe->settings, "run"), *python = json_text_at(recipe->settings, "python");
    add_call(script, "begin", recipe->project.folder ? recipe->project.folder : "/workspace");
    if (python)
        add_call(script, "check_python", python);
    if (recipe->project.npmrc.size)
        add_call(script, "write_npmrc", recipe->project.npmrc.data);
    install_script_add(script, "set --", &recipe->files.index_files);
    index_services_use(services, script);
    if (offline)
        buffer_add(script, "export PIP_NO_INDEX=1 npm_config_offline=true\ntrap explain_offline EXIT\n");
    if (recipe->pip.count || recipe->pip_flags.count) {
        strings_add(&recipe->pip_flags, "--");
        strings_extend(&recipe->pip_flags, (const char *const *)recipe->pip.items);
        install_script_add(script, offline ? "install_pip --no-build-isolation" : "install_pip", &recipe->pip_flags);
    }
    add_npm_steps(script, recipe);
    buffer_add(script, "trap - EXIT\n");
    if (run)
        add_call(script, "sh -ec", run);
    buffer_add(script, run ? "compile_python\nfinish\n" : "finish\n");
}

/* A client asks no proxy for 127.0.0.1 or localhost, so such a port of the sandbox leads to the same one of the host.
 */
static json_t *forward_loopback(const struct strings *hosts)
{
    json_t *forward = json_object();
    for (size_t i = 0; i < hosts->count; i++) {
        struct endpoint endpoint;
        struct error is_pattern;
        if (!endpoint_parse(hosts->items[i], 0, &endpoint, &is_pattern) || endpoint.port < 1024)
            continue;
        OWNED_MEMORY char *port = xasprintf("%d", endpoint.port);
        if (same_text(endpoint.host, "127.0.0.1") || same_text(endpoint.host, "localhost"))
            json_object_set_new(forward, port, json_string(hosts->items[i]));
    }
    return forward;
}

/* The set-up's own files. The scripts of an npm project also get the job's code, which is what they build. */
static json_t *list_code(const struct recipe *recipe, const struct manifest *manifest)
{
    json_t *code = json_from_strings(&recipe->files.taken), *item;
    size_t index;
    json_array_foreach (json_object_get(manifest->settings, "code"), index, item) {
        const char *path = json_is_string(item) ? json_string_value(item) : json_text_at(item, "repo");
        if (!recipe->project.runs_scripts || !path || path_leaves_folder(path) || strstr(path, "${{") ||
            json_object_get(item, "as"))
            continue;
        json_array_append_new(code, json_is_string(item) ? json_incref(item) : json_pack("{ss}", "repo", path));
    }
    return code;
}

/* The manifest of the job that builds it, as text. */
static char *describe_build(struct recipe *recipe, const struct manifest *manifest, const json_t *section,
                            json_t *services, struct error *err)
{
    OWNED(strings) struct strings hosts = {0};
    OWNED(buffer) struct buffer script = {0};
    list_hosts(manifest->policy, section, &hosts);
    if (!install_script_begin(&script, section, &hosts, err))
        return NULL;
    const bool offline = !hosts.count && !json_object_size(services);
    if (offline && recipe->files.first_remote && !recipe->has_find_links) {
        error_as(err, CODE_NOT_PERMITTED,
                 "policy \"%s\" gives a set-up only local files, and \"%.100s\" comes from an index; use --policy "
                 "standard, or a policy that lists the index under `setup`",
                 manifest->policy->name, recipe->files.first_remote);
        return NULL;
    }
    add_steps(&script, recipe, services, offline);
    OWNED(json)
    json_t *build =
        json_pack("{ss ss so so s{so}}", "name", "setup", "language", "sh", "script", json_lossy_text(script.data),
                  "code", list_code(recipe, manifest), "network", "allow", json_from_strings(&hosts));
    OWNED(json) json_t *forward = forward_loopback(&hosts);
    if (json_object_size(forward))
        json_object_set(json_object_get(build, "network"), "forward", forward);
    json_t *names = json_array(), *service;
    const char *name;
    json_object_foreach (services, name, service)
        json_array_append_new(names, json_string(name));
    json_object_set_new(build, "services", names);
    return json_compact(build);
}

static json_t *choose_services(struct recipe *recipe, const struct policy *policy, const json_t *section)
{
    const bool runs = json_object_get(recipe->settings, "run");
    const char *pip = json_text_at(section, "pip_index"), *npm = json_text_at(section, "npm_registry");
    if (pip && (runs || json_array_size(json_object_get(recipe->settings, "pip"))))
        buffer_printf(&recipe->files.index_text, "%s\n", pip);
    if (npm && (runs || json_array_size(json_object_get(recipe->settings, "npm"))))
        buffer_printf(&recipe->files.index_text, "%s\n", npm);
    return index_services(policy, buffer_text(&recipe->files.index_text));
}

/* What npm's scripts wrote beside the project's code belongs beside the job's copy of that code. */
static void copy_project_files_first(struct spec *spec)
{
    OWNED(strings) struct strings own = spec->command;
    spec->command = (struct strings){0};
    strings_add_all(&spec->command, "sh", "-c", "cp -RPf " SETUP_FOLDER "/project/. . && exec \"$@\"", "sh");
    strings_extend(&spec->command, (const char *const *)own.items);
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
    OWNED(found_path) struct found_path found = {.fd = -1};
    OWNED(listing) struct listing listing = {0};
    if (path_access_find(paths, path, &found, IGNORED_ERROR) == ACCESS_OK)
        add_identity(set, &found.status);
    else if (may_be_glob && listing_make(paths, path, &listing, IGNORED_ERROR))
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
        OWNED(path_access) struct path_access named = {0};
        struct error unused;
        if (attachment->role != ATTACH_CODE && attachment->file &&
            path_access_init_named(&named, paths, attachment->file, &unused))
            add_input(set, &named, attachment->file, false);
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
    own_paths.withheld = manifest->withheld;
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
    OWNED(json) json_t *services = choose_services(&recipe, manifest->policy, section);
    OWNED_MEMORY char *text = describe_build(&recipe, manifest, section, services, err);
    const struct envelope same_runtime = {.config = envelope->config, .runtime = manifest->spec->runtime};
    OWNED(json) json_t *inputs = recipe.files.taken.count ? identify_inputs(manifest, request, &own_paths) : NULL;
    for (size_t i = 0; i < recipe.project.installed.count; i++)
        add_input(inputs, &own_paths, recipe.project.installed.items[i], false);
    own_paths.unlisted = inputs;
    struct setup *setup = manifest->setup = xcalloc(1, sizeof(*setup));
    if (!text || !(setup->policy = derive_policy(manifest->policy, section, services, err)) ||
        !prepare_build(setup, text, &same_runtime, &own_paths, tar, err))
        return node_blame(node_at_key(manifest->node, "setup"), err);

    json_object_set_new(recipe.settings, "pack_sha256", json_string(setup->build.variants->pack.sha256.hex));
    manifest->spec->setup = json_incref(recipe.settings);
    setup->build.spec->setup = json_incref(recipe.settings);
    setup->build.spec->builds_setup = true;
    setup->build.spec->image_pinned = manifest->spec->image_pinned;
    if (leaves_project_files(&recipe.project) && manifest->spec->command.count)
        copy_project_files_first(manifest->spec);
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
