#include "jobs/manifest/setup.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/manifest/apt.h"
#include "jobs/manifest/image_build.h"
#include "jobs/manifest/index_login.h"
#include "jobs/manifest/install.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/recipe.h"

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
    install_script_add_word(script, "begin", recipe->project.folder ? recipe->project.folder : "/workspace");
    if (python)
        install_script_add_word(script, "check_python", python);
    if (recipe->project.npmrc.size)
        install_script_add_word(script, "write_npmrc", recipe->project.npmrc.data);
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
        install_script_add_word(script, "sh -ec", run);
    buffer_add(script, run ? "compile_python\nfinish\n" : "finish\n");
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
    strings_add_all(&spec->command, "sh", "-c", ("cp -RPf " SETUP_FOLDER "/project/. . && exec \"$@\""), "sh");
    strings_extend(&spec->command, (const char *const *)own.items);
}

/* Adds an input's file or folder, or the files that its glob matches. Packing has reported what is wrong with it. */
static void add_input(json_t *set, const struct path_access *paths, const char *path, bool may_be_glob)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    OWNED(listing) struct listing listing = {0};
    if (path_access_find(paths, path, &found, IGNORED_ERROR) == ACCESS_OK) {
        OWNED_MEMORY char *identity = file_identity(&found.status);
        json_object_set_new(set, identity, json_true());
    } else if (may_be_glob && listing_make(paths, path, &listing, IGNORED_ERROR)) {
        for (size_t i = 0; i < listing.count; i++)
            add_input(set, paths, listing.items[i].path, false);
    }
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
        if (attachment->role != ATTACH_CODE && attachment->file &&
            path_access_init_named(&named, paths, attachment->file, IGNORED_ERROR))
            add_input(set, &named, attachment->file, false);
    }
    return set;
}

/* The manifest of the job that builds it. */
static json_t *describe_build(struct recipe *recipe, const struct setup_maker *maker, json_t *services,
                              struct strings *hosts, struct error *err)
{
    const struct manifest *manifest = maker->manifest;
    OWNED(buffer) struct buffer script = {0};
    setup_list_hosts(maker, hosts);
    if (!install_script_begin(&script, maker->section, hosts, err))
        return NULL;
    const bool offline = !hosts->count && !json_object_size(services);
    if (offline && recipe->files.first_remote && !recipe->has_find_links) {
        error_as(err, CODE_NOT_PERMITTED,
                 "policy \"%s\" gives a set-up only local files, and \"%.100s\" comes from an index; use --policy "
                 "standard, or a policy that lists the index under `setup`",
                 manifest->policy->name, recipe->files.first_remote);
        return NULL;
    }
    add_steps(&script, recipe, services, offline);
    return json_pack("{ss so so}", "language", "sh", "script", json_lossy_text(script.data), "code",
                     list_code(recipe, manifest));
}

static bool add_installers(struct recipe *recipe, struct setup_maker maker, const struct request *request,
                           struct error *err)
{
    struct manifest *manifest = maker.manifest;
    OWNED(strings) struct strings hosts = {0};
    OWNED(json) json_t *services = choose_services(recipe, manifest->policy, maker.section);
    OWNED(json) json_t *job = describe_build(recipe, &maker, services, &hosts, err);
    OWNED(json) json_t *inputs = recipe->files.taken.count ? identify_inputs(manifest, request, maker.paths) : NULL;
    for (size_t i = 0; i < recipe->project.installed.count; i++)
        add_input(inputs, maker.paths, recipe->project.installed.items[i], false);
    struct path_access without_inputs = *maker.paths;
    without_inputs.unlisted = inputs;
    maker.paths = &without_inputs;
    const struct setup_order order = {job, recipe->settings, &hosts, services, .layers = manifest->spec->layers};
    if (!job || !setup_add(&maker, &order, err))
        return node_blame(node_at_key(manifest->node, "setup"), err);
    if (leaves_project_files(&recipe->project) && manifest->spec->command.count)
        copy_project_files_first(manifest->spec);
    return true;
}

bool setup_prepare(struct manifest *manifest, const struct envelope *envelope, const struct request *request,
                   const struct path_access *paths, struct tar *tar, struct error *err)
{
    const json_t *given = json_object_get(manifest->settings, "setup");
    const bool builds_image = json_is_object(json_object_get(manifest->settings, "image"));
    if (!given && !builds_image)
        return true;
    struct path_access own_paths = *paths;
    own_paths.credentials = &manifest->policy->credential_files;
    own_paths.withheld = manifest->withheld;
    OWNED(json) json_t *section = json_object();
    json_object_update(section, json_object_get(manifest->policy->json, "setup"));
    json_object_update(section, envelope->package_indexes);
    const struct setup_maker maker = {manifest, envelope, &own_paths, tar, section};

    const bool has_apt = json_array_size(json_object_get(given, "apt"));
    if ((builds_image && !image_build_add(&maker, err)) || (has_apt && !apt_add(&maker, err)))
        return false;
    OWNED(recipe) struct recipe recipe = {0};
    if (given && !recipe_read(&recipe, manifest, &own_paths, err))
        return false;
    if (recipe.settings)
        return add_installers(&recipe, maker, request, err);
    if (given && !has_apt)
        findings_add(&manifest->findings, "setup", "empty", "left_out",
                     "it names nothing to install; auto reads a PEP 723 block, or the requirements.txt or package.json "
                     "in `code`");
    return true;
}
