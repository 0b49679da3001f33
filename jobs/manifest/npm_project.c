#include "jobs/manifest/npm_project.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/npmrc.h"

static json_t *read_package(struct setup_files *files, const char *path, struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    if (!setup_file_read(files, path, &text, err))
        return NULL;
    json_error_t problem;
    json_t *package = json_loads(buffer_text(&text), 0, &problem);
    if (!package)
        error_invalid(err, "%s is not JSON: line %d: %s", path, problem.line, problem.text);
    return package;
}

/* Adds each workspace's package.json to `packages`, by its path. As in npm, a pattern may match nothing. */
static bool read_workspaces(struct setup_files *files, const char *path, json_t *packages, struct error *err)
{
    const json_t *given = json_object_get(json_object_get(packages, path), "workspaces");
    OWNED(strings) struct strings patterns = {0};
    json_to_strings(json_is_object(given) ? json_object_get(given, "packages") : given, &patterns);
    for (size_t i = 0; i < patterns.count; i++) {
        const char *pattern = patterns.items[i];
        if (*pattern == '!')
            continue;
        if (path_leaves_folder(pattern) || strpbrk(pattern, "{(\\"))
            return error_invalid(err,
                                 "%s: write the workspace \"%.100s\" as a path below it, with * as its only wildcard",
                                 path, pattern);
        OWNED_MEMORY char *inner = join_parts(pattern, "package.json");
        OWNED_MEMORY char *glob = path_beside(path, inner);
        OWNED(listing) struct listing listing = {0};
        if (!listing_make(files->paths, glob, &listing, IGNORED_ERROR))
            continue;
        for (size_t k = 0; k < listing.count; k++) {
            if (strstr(listing.items[k].path, "node_modules/"))
                continue;
            json_t *package = read_package(files, listing.items[k].path, err);
            if (!package)
                return false;
            json_object_set_new_nocheck(packages, listing.items[k].path, package);
        }
    }
    return true;
}

static bool has_install_script(const json_t *package)
{
    static const char *const names[] = {"preinstall", "install", "postinstall", "prepublish",
                                        "preprepare", "prepare", "postprepare"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_text_at(json_object_get(package, "scripts"), names[i]))
            return true;
    return false;
}

static bool is_workspace(json_t *packages, const char *name)
{
    const char *path;
    json_t *package;
    json_object_foreach (packages, path, package)
        if (same_text(json_text_at(package, "name"), name))
            return true;
    return false;
}

static void take_dependencies(struct setup_files *files, const char *path, json_t *packages, bool has_folder)
{
    static const char *const sections[] = {"dependencies", "devDependencies", "optionalDependencies"};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        const char *name;
        json_t *wanted;
        json_object_foreach (json_object_get(json_object_get(packages, path), sections[i]), name, wanted) {
            if (is_workspace(packages, name))
                continue;
            const char *source = json_is_string(wanted) ? json_string_value(wanted) : "";
            const bool file = starts_with(source, "file:");
            OWNED_MEMORY char *local = path_beside(path, source + (file ? strlen("file:") : 0));
            if (!file && !setup_package_is_local(files, source))
                setup_note_remote(files, name);
            else if (!has_folder && local[strspn(local, "./")])
                setup_file_take(files, local);
        }
    }
}

static void take_if_there(struct setup_files *files, const char *beside, const char *name)
{
    OWNED_MEMORY char *path = path_beside(beside, name);
    if (setup_file_exists(files, path, S_IFREG) || setup_file_exists(files, path, S_IFDIR))
        setup_file_take(files, path);
}

/* What the scripts name, as build.js in "node build.js", and what tsc, prisma and patch-package read unasked. */
static void take_script_files(struct setup_files *files, const char *path, const json_t *package)
{
    const char *name;
    json_t *script;
    json_object_foreach (json_object_get(package, "scripts"), name, script) {
        OWNED_MEMORY char *words = xstrdup(json_is_string(script) ? json_string_value(script) : "");
        for (char *rest = words, *word; (word = strsep(&rest, " \t\n;&|<>()='\""));)
            if (word[strspn(word, "./")] && !path_leaves_folder(word) && !strstr(word, "node_modules"))
                take_if_there(files, path, word);
    }
    static const char *const usual[] = {"tsconfig.json", "src", "prisma", "patches"};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        take_if_there(files, path, usual[i]);
}

static void take_lock_files(struct npm_project *project, struct setup_files *files, const char *path, bool has_folder)
{
    /* npm takes its versions from yarn.lock too, but `npm ci` needs one of its own. */
    static const char *const names[] = {"package-lock.json", "npm-shrinkwrap.json", "yarn.lock"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OWNED_MEMORY char *lock = path_beside(path, names[i]);
        if (!setup_file_exists(files, lock, S_IFREG))
            continue;
        if (!has_folder)
            setup_file_take(files, lock);
        strings_addf(&files->index_files, "%s%s", project->folder, names[i]);
        project->locked |= ends_with(lock, ".json");
    }
}

bool npm_project_read(struct npm_project *project, struct setup_files *files, const char *path, struct error *err)
{
    if (project->folder)
        return error_invalid(err, "a set-up has one node_modules, so it takes one package.json");
    json_t *root = read_package(files, path, err), *package;
    if (!root)
        return false;
    OWNED(json) json_t *packages = json_object();
    json_object_set_new_nocheck(packages, path, root);
    OWNED_MEMORY char *folder = path_beside(path, "");
    if (!read_workspaces(files, path, packages, err) || !npmrc_read(files->paths, folder, &project->npmrc, err))
        return false;
    const char *each;
    json_object_foreach (packages, each, package)
        project->runs_scripts |= has_install_script(package);
    project->has_workspaces = json_object_size(packages) > 1;

    /* Files from outside the manifest's folder lose their places, unless their whole folder comes. */
    const bool has_folder = path_leaves_folder(path) && (project->has_workspaces || project->runs_scripts);
    setup_file_take(files, has_folder ? folder : path);
    OWNED_MEMORY char *place = path_in_sandbox(has_folder ? folder : path);
    project->folder = has_folder ? join_parts(place, "./") : path_beside(place, "");
    take_lock_files(project, files, path, has_folder);
    json_object_foreach (packages, each, package) {
        OWNED_MEMORY char *own_folder = path_beside(each, "");
        strings_addf(&project->installed, "%snode_modules", own_folder);
        take_dependencies(files, each, packages, has_folder);
        if (package != root && !has_folder)
            setup_file_take(files, own_folder);
    }
    if (project->runs_scripts && !has_folder)
        take_script_files(files, path, root);
    buffer_add(&files->index_text, buffer_text(&project->npmrc));
    if (project->npmrc.size)
        strings_addf(&files->index_files, "%s.npmrc", project->folder);
    return true;
}

void npm_project_cleanup(struct npm_project *project)
{
    free(project->folder);
    buffer_cleanup(&project->npmrc);
    strings_cleanup(&project->installed);
}
