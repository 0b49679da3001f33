#include "jobs/manifest/recipe.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "jobs/manifest/listing.h"
#include "jobs/manifest/script_metadata.h"

enum { PACKAGES_MAX = 1000, REQUIREMENT_FILES_MAX = 64 };

static bool check_package(const char *text, struct error *err)
{
    if (*text == '-')
        return error_invalid(err, "\"%.100s\" is an option; name a package, or a file such as requirements.txt", text);
    if (strchr("<>=!", *text))
        return error_invalid(err, "\"%.100s\" is not a package; quote a requirement that has a comma in it", text);
    return (!ends_with(text, "pyproject.toml") && !ends_with(text, "setup.py")) ||
           error_invalid(err, "to install the project of %.100s, name its folder, as in ./project", text);
}

static bool check_apt_package(const char *text, struct error *err)
{
    if (ends_with(text, ".deb"))
        return true;
    if (strpbrk(text, " \t,"))
        return error_invalid(err, "\"%.100s\" is more than one word; list the packages, as in [curl, jq]", text);
    const char *rest = text + strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.:=~/*");
    return (isalnum((unsigned char)*text) && !*rest) ||
           error_invalid(err, "\"%.100s\" is not a Debian package; write NAME, NAME=VERSION, or the path of a .deb",
                         text);
}

static const struct field setup_fields[] = {
    FIELD("apt", LIST_OF(CHECKED_TEXT(check_apt_package)), "Debian packages, or local .deb files"),
    FIELD("pip", LIST_OF(CHECKED_TEXT(check_package)), "Python packages, local wheels or folders, or requirements.txt"),
    FIELD("npm", LIST_OF(CHECKED_TEXT(check_package)), "Node packages, local tarballs or folders, or package.json"),
    FIELD("files", &shape_words, "Files, folders and globs that `run` may read"),
    FIELD("run", &shape_word, "Shell commands that install into $SANDBATCH_SETUP, after pip and npm"),
    {0},
};

const struct shape setup_shape = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = ONE_OF("auto"), [NODE_MAP] = RECORD_OF(setup_fields)},
};

/* Refuses a file that lists packages in a format which the installer cannot read. Left to the installer, its name would
 * be that of anybody's package on the index. */
static bool check_not_a_list(const struct setup_files *files, const char *item, bool for_pip, struct error *err)
{
    static const char *const always[] = {"*.lock",        "bun.lockb",           "pylock*.toml",      "*-lock.yaml",
                                         "package*.json", "npm-shrinkwrap.json", "requirements*.txt", "Pipfile"};
    static const char *const if_there[] = {"*.toml", "*.yaml", "*.yml", "*.json", "*.cfg", "*.txt", "*.in", "*.py"};
    bool is_list = false;
    for (size_t i = 0; i < COUNT_OF(always); i++)
        is_list |= fnmatch(always[i], basename(item), 0) == 0;
    for (size_t i = 0; i < COUNT_OF(if_there); i++)
        is_list |= fnmatch(if_there[i], item, 0) == 0 && setup_file_exists(files, item, S_IFREG);
    if (!is_list)
        return true;
    return error_invalid(err, "%.100s is not a package, and %s", item,
                         for_pip ? "pip cannot install from it; export a requirements.txt, as `uv export` and "
                                   "`poetry export` do, and name that"
                                 : "npm cannot install from it; name package.json alone, and its package-lock.json or "
                                   "yarn.lock comes with it");
}

/* A path may be a glob, or end in pip's [extras]. */
static bool add_package(struct setup_files *files, const char *package, struct strings *arguments, struct error *err)
{
    const bool file = starts_with(package, "file:") && !starts_with(package, "file://");
    package += file ? strlen("file:") : 0;
    if (!file && !setup_package_is_local(files, package)) {
        setup_note_remote(files, package);
        strings_add(arguments, package);
        return true;
    }
    const char *extras =
        ends_with(package, "]") && strchr(package, '[') ? strrchr(package, '[') : strchr(package, '\0');
    OWNED_MEMORY char *path = xstrndup(package, (size_t)(extras - package));
    OWNED(listing) struct listing listing = {0};
    if (!listing_make(files->paths, path, &listing, err))
        return false;
    for (size_t i = 0; i < (listing.is_glob ? listing.count : 1); i++) {
        if (listing.is_glob && listing.items[i].folder)
            continue;
        const char *found = listing.is_glob ? listing.items[i].path : path;
        setup_file_take(files, found);
        OWNED_MEMORY char *place = path_in_sandbox(found);
        strings_addf(arguments, "%s%s", place, extras);
    }
    return true;
}

/* The value in a line such as "-r FILE" or "--requirement=FILE", or NULL. */
static const char *option_value(const char *line, const char *letter, const char *name)
{
    const char *rest = starts_with(line, name) ? line + strlen(name) : starts_with(line, letter) ? line + 2 : NULL;
    return rest ? rest + strspn(rest, "= \t") : NULL;
}

/* Finds the local files that requirements name. pip reads them itself, and says what is wrong with them. The manifest's
 * whole folder is never taken this way, as it holds the job's inputs. */
static bool scan_requirements(struct recipe *recipe, const char *path, struct error *err)
{
    struct setup_files *files = &recipe->files;
    OWNED(buffer) struct buffer text = {0};
    if (files->index_files.count == REQUIREMENT_FILES_MAX)
        return error_invalid(err, "more than the limit of %d requirement files; does %s include itself?",
                             REQUIREMENT_FILES_MAX, path);
    if (!setup_file_read(files, path, &text, err))
        return false;
    setup_file_take(files, path);
    OWNED_MEMORY char *place = path_in_sandbox(path);
    strings_add(&files->index_files, place);
    buffer_printf(&files->index_text, "%s\n", buffer_text(&text));
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));) {
        line += strspn(line, " \t");
        if (option_value(line, "-e", "--editable"))
            return error_invalid(err, "%s: a set-up keeps no source to edit; remove the -e from \"%.100s\"", path,
                                 line);
        const char *included = option_value(line, "-r", "--requirement");
        if (!included)
            included = option_value(line, "-c", "--constraint");
        const char *links = option_value(line, "-f", "--find-links");
        const char *value = included ? included : links ? links : line;
        OWNED_MEMORY char *word = xstrndup(value, strcspn(value, " \t;[#"));
        OWNED_MEMORY char *near = path_beside(path, word);
        if (!*word || *word == '-' || !word[strspn(word, "./")])
            continue;
        recipe->has_find_links |= links != NULL;
        if (strstr(word, "://") || (!included && !links && !setup_package_is_local(files, word)))
            setup_note_remote(files, word);
        else if (!included)
            setup_file_take(files, links && setup_file_exists(files, near, S_IFDIR) ? near : word);
        else if (!scan_requirements(recipe, near, err))
            return false;
    }
    return true;
}

static bool is_requirements_file(const struct setup_files *files, const char *item)
{
    if (TEXT_IS_ONE_OF(basename(item), "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock", "yarn.lock"))
        return false;
    if (ends_with(item, ".txt") || ends_with(item, ".lock") || same_text(basename(item), "requirements.in"))
        return true;
    return (ends_with(item, ".in") || ends_with(item, ".pip")) && setup_file_exists(files, item, S_IFREG);
}

static bool add_pip(struct recipe *recipe, const char *item, struct error *err)
{
    if (!is_requirements_file(&recipe->files, item))
        return check_not_a_list(&recipe->files, item, true, err) &&
               add_package(&recipe->files, item, &recipe->pip, err);
    OWNED_MEMORY char *place = path_in_sandbox(item);
    strings_add_all(&recipe->pip_flags, "-r", place);
    return scan_requirements(recipe, item, err);
}

static bool add_npm(struct recipe *recipe, const char *item, struct error *err)
{
    if (same_text(basename(item), "package.json"))
        return npm_project_read(&recipe->project, &recipe->files, item, err);
    return check_not_a_list(&recipe->files, item, false, err) && add_package(&recipe->files, item, &recipe->npm, err);
}

/* A file of that name which `code` lists, or which is at the top of a folder that it lists. Else NULL. */
static json_t *find_in_code(const json_t *code, const struct setup_files *files, const char *name)
{
    for (size_t i = 0; i < json_array_size(code); i++) {
        const json_t *item = json_array_get(code, i);
        const char *entry = json_is_string(item) ? json_string_value(item) : json_text_at(item, "repo");
        if (!entry)
            continue;
        OWNED_MEMORY char *inside = join_parts(same_text(entry, ".") ? "" : entry, name);
        OWNED_MEMORY char *sibling = path_beside(entry, name);
        if (setup_file_exists(files, inside, S_IFREG))
            return json_pack("[o]", json_lossy_text(inside));
        if (fnmatch(entry, sibling, 0) == 0 && setup_file_exists(files, sibling, S_IFREG))
            return json_pack("[o]", json_lossy_text(sibling));
    }
    return NULL;
}

/* The script is `script`, or the first Python file that the command names. */
static bool read_script(struct setup_files *files, const struct manifest *manifest, struct buffer *out,
                        struct error *err)
{
    const char *script_path = json_text_at(json_object_get(manifest->settings, "script"), "path");
    if (script_path)
        return setup_file_read(files, script_path, out, err);
    if (json_text_at(manifest->settings, "script")) {
        buffer_add(out, json_text_at(manifest->settings, "script"));
        return true;
    }
    OWNED_MEMORY char *command = strings_join(&manifest->spec->command, " ");
    for (char *rest = command, *word; (word = strsep(&rest, " \t\n;'\""));) {
        if (!ends_with(word, ".py"))
            continue;
        word += starts_with(word, "/workspace/") ? strlen("/workspace/") : 0;
        if (setup_file_exists(files, word, S_IFREG))
            return setup_file_read(files, word, out, err);
        /* After a `cd`, or for code from elsewhere. */
        OWNED(json) json_t *found = find_in_code(json_object_get(manifest->settings, "code"), files, word);
        if (found)
            return setup_file_read(files, json_string_value(json_array_get(found, 0)), out, err);
    }
    return true;
}

static bool resolve_auto(struct recipe *recipe, const struct manifest *manifest, struct error *err)
{
    const json_t *code = json_object_get(manifest->settings, "code");
    struct setup_files *files = &recipe->files;
    OWNED(buffer) struct buffer script = {0};
    if (!read_script(files, manifest, &script, err) ||
        !script_metadata_read(buffer_text(&script), &recipe->settings, err))
        return false;
    if (!recipe->settings)
        recipe->settings = json_pack("{so* so*}", "pip", find_in_code(code, files, "requirements.txt"), "npm",
                                     find_in_code(code, files, "package.json"));
    return true;
}

static bool add_packages(struct recipe *recipe, const char *key,
                         bool (*add)(struct recipe *, const char *, struct error *), const struct node *node,
                         struct error *err)
{
    const json_t *items = json_object_get(recipe->settings, key);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *item = json_string_value(json_array_get(items, i));
        if (!check_package(item, err) || !add(recipe, item, err))
            return node_blame(node_at_index(node_at_key(node, key), i), err);
    }
    return true;
}

bool recipe_read(struct recipe *recipe, const struct manifest *manifest, const struct path_access *paths,
                 struct error *err)
{
    json_t *given = json_object_get(manifest->settings, "setup");
    const struct node *node = node_at_key(manifest->node, "setup");
    recipe->files.paths = paths;
    if (!json_is_string(given))
        recipe->settings = json_deep_copy(given);
    else if (!resolve_auto(recipe, manifest, err))
        return node_blame(node, err);
    json_object_del(recipe->settings, "apt"); /* a job of its own: see apt.h */

    const json_t *settings = recipe->settings;
    const size_t count =
        json_array_size(json_object_get(settings, "pip")) + json_array_size(json_object_get(settings, "npm"));
    if (count > PACKAGES_MAX)
        return node_error(node, err, "more than the limit of %d packages; list them in a file", PACKAGES_MAX);
    if (!add_packages(recipe, "pip", add_pip, node, err) || !add_packages(recipe, "npm", add_npm, node, err))
        return false;
    json_to_strings(json_object_get(settings, "files"), &recipe->files.taken);
    if (count || json_object_get(settings, "run") || json_object_get(settings, "python"))
        return true;
    json_decref(TAKE(recipe->settings));
    return !recipe->files.taken.count ||
           node_error(node, err, "setup: `files` are for `run`; add that, or move them to `code`");
}

void recipe_cleanup(struct recipe *recipe)
{
    json_decref(recipe->settings);
    setup_files_cleanup(&recipe->files);
    strings_cleanup(&recipe->pip_flags);
    strings_cleanup(&recipe->pip);
    strings_cleanup(&recipe->npm);
    npm_project_cleanup(&recipe->project);
}
