#include "jobs/manifest/recipe.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/units.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/script_metadata.h"

enum { PACKAGES_MAX = 1000, FILES_READ_MAX = 64 };
#define FILE_BYTES_MAX (4 * MIB)

static bool check_package(const char *text, struct error *err)
{
    if (*text == '-')
        return error_invalid(err, "\"%.100s\" is an option; name a package, or a file such as requirements.txt", text);
    if (strchr("<>=!", *text))
        return error_invalid(err, "\"%.100s\" is not a package; quote a requirement that has a comma in it", text);
    return (!ends_with(text, "pyproject.toml") && !ends_with(text, "setup.py")) ||
           error_invalid(err, "to install the project of %.100s, name its folder, as in ./project", text);
}

static const struct field setup_fields[] = {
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

static bool exists(const struct path_access *paths, const char *path, mode_t type)
{
    struct error unused;
    OWNED(found_path) struct found_path found = {.fd = -1};
    return path_access_find(paths, path, &found, &unused) == ACCESS_OK && (found.status.st_mode & S_IFMT) == type;
}

static bool read_file(struct recipe *recipe, const struct path_access *paths, const char *path, struct buffer *out,
                      struct error *err)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (++recipe->files_read > FILES_READ_MAX)
        return error_invalid(err, "more than the limit of %d requirement files; does %s include itself?",
                             FILES_READ_MAX, path);
    if (path_access_find(paths, path, &found, err) != ACCESS_OK)
        return false;
    if (!S_ISREG(found.status.st_mode) || found.status.st_size > FILE_BYTES_MAX)
        return error_invalid(err, "%s must be a file of at most %s", path, size_text(FILE_BYTES_MAX).text);
    OWNED_FD int fd = found_path_open(&found, path, err);
    if (fd < 0 || !fd_stream(fd, sink_to_buffer, out, err))
        return false;
    /* Without a BOM, and with the ASCII of UTF-16, as PowerShell saves `pip freeze`. */
    const char *text = buffer_text(out);
    size_t size = 0;
    for (size_t i = strspn(text, "\xef\xbb\xbf\xfe\xff"); i < out->size; i++)
        if (text[i])
            out->data[size++] = text[i];
    if (out->size)
        buffer_resize(out, size);
    return true;
}

/* The caller frees it. */
static char *beside(const char *file, const char *name)
{
    const char *slash = strrchr(file, '/');
    return xasprintf("%.*s%s", slash && *name != '/' ? (int)(slash - file) + 1 : 0, file, name);
}

/* Adds a file, and gives its path in the sandbox, where `code` would put it. */
static char *take_file(struct recipe *recipe, const char *path)
{
    if (!strings_contain(&recipe->files, path))
        strings_add(&recipe->files, path);
    OWNED_MEMORY char *bracketed = xasprintf("/%s/", path);
    OWNED_MEMORY char *place = *path == '/' || strstr(bracketed, "/../") ? base_name(path) : xstrdup(path);
    return xasprintf("/workspace/%s", place + (starts_with(place, "./") ? 2 : 0));
}

/* Some packages are named like a file, as lodash.zip is. */
static bool is_local(const struct path_access *paths, const char *package)
{
    static const char *const endings[] = {".whl", ".tar.gz", ".tgz"};
    bool local = *package == '.' || *package == '/' || (ends_with(package, ".zip") && exists(paths, package, S_IFREG));
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        local |= ends_with(package, endings[i]) && !strstr(package, "://");
    return local;
}

static void note_remote(struct recipe *recipe, const char *package)
{
    if (!recipe->remote)
        recipe->remote = xstrdup(package);
}

/* A path may be a glob, or end in pip's [extras]. */
static bool add_package(struct recipe *recipe, const struct path_access *paths, const char *package,
                        struct strings *arguments, struct error *err)
{
    const bool file = starts_with(package, "file:") && !starts_with(package, "file://");
    package += file ? strlen("file:") : 0;
    if (!file && !is_local(paths, package)) {
        note_remote(recipe, package);
        strings_add(arguments, package);
        return true;
    }
    const char *extras =
        ends_with(package, "]") && strchr(package, '[') ? strrchr(package, '[') : strchr(package, '\0');
    OWNED_MEMORY char *path = xstrndup(package, (size_t)(extras - package));
    OWNED(listing) struct listing listing = {0};
    if (!listing_make(paths, path, &listing, err))
        return false;
    for (size_t i = 0; i < (listing.is_glob ? listing.count : 1); i++) {
        if (listing.is_glob && listing.items[i].folder)
            continue;
        OWNED_MEMORY char *place = take_file(recipe, listing.is_glob ? listing.items[i].path : path);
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
static bool scan_requirements(struct recipe *recipe, const struct path_access *paths, const char *path,
                              struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    if (!read_file(recipe, paths, path, &text, err))
        return false;
    free(take_file(recipe, path));
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));) {
        line += strspn(line, " \t");
        const char *included = option_value(line, "-r", "--requirement");
        included = included ? included : option_value(line, "-c", "--constraint");
        const char *links = option_value(line, "-f", "--find-links"), *value = included ? included
                                                                               : links  ? links
                                                                                        : line;
        if (option_value(line, "-e", "--editable"))
            return error_invalid(err, "%s: a set-up keeps no source to edit; remove the -e from \"%.100s\"", path,
                                 line);
        OWNED_MEMORY char *word = xstrndup(value, strcspn(value, " \t;[#"));
        OWNED_MEMORY char *near = beside(path, word);
        if (!*word || *word == '-' || !word[strspn(word, "./")])
            continue;
        if (strstr(word, "://") || (!included && !links && !is_local(paths, word)))
            note_remote(recipe, word);
        else if (included && !scan_requirements(recipe, paths, near, err))
            return false;
        else if (!included)
            free(take_file(recipe, links && exists(paths, near, S_IFDIR) ? near : word));
        recipe->has_find_links |= links != NULL;
    }
    return true;
}

static bool add_pip(struct recipe *recipe, const struct path_access *paths, const char *item, struct error *err)
{
    /* Left to pip, requirements.in would be the name of anybody's package. */
    const bool may_be_list = ends_with(item, ".in") || ends_with(item, ".lock") || ends_with(item, ".pip");
    if (!ends_with(item, ".txt") && !(may_be_list && exists(paths, item, S_IFREG)))
        return add_package(recipe, paths, item, &recipe->pip, err);
    OWNED_MEMORY char *place = take_file(recipe, item);
    strings_add_all(&recipe->pip_flags, "-r", place);
    return scan_requirements(recipe, paths, item, err);
}

static bool add_npm_project(struct recipe *recipe, const struct path_access *paths, const char *path, struct error *err)
{
    static const char *const locks[] = {"package-lock.json", "npm-shrinkwrap.json"};
    static const char *const sections[] = {"dependencies", "devDependencies", "optionalDependencies"};
    OWNED(buffer) struct buffer text = {0};
    if (recipe->npm_project)
        return error_invalid(err, "a set-up has one node_modules, so it takes one package.json");
    if (!read_file(recipe, paths, path, &text, err))
        return false;
    json_error_t problem;
    OWNED(json) json_t *project = json_loads(buffer_text(&text), 0, &problem);
    if (!project)
        return error_invalid(err, "%s is not JSON: line %d: %s", path, problem.line, problem.text);
    OWNED_MEMORY char *place = take_file(recipe, path);
    recipe->npm_project = beside(place, "");
    for (size_t i = 0; i < COUNT_OF(locks); i++) {
        OWNED_MEMORY char *lock = beside(path, locks[i]);
        if (exists(paths, lock, S_IFREG)) {
            free(take_file(recipe, lock));
            recipe->npm_locked = true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        const char *name;
        json_t *wanted;
        json_object_foreach (json_object_get(project, sections[i]), name, wanted) {
            const char *source = json_is_string(wanted) ? json_string_value(wanted) : "";
            bool file = starts_with(source, "file:");
            OWNED_MEMORY char *local = file || is_local(paths, source) ? beside(path, source + (file ? 5 : 0)) : NULL;
            if (!local)
                note_remote(recipe, name);
            else if (local[strspn(local, "./")])
                free(take_file(recipe, local));
        }
    }
    return true;
}

static bool add_npm(struct recipe *recipe, const struct path_access *paths, const char *item, struct error *err)
{
    if (ends_with(item, "package-lock.json"))
        return error_invalid(err, "name package.json alone; its lock file comes with it");
    return ends_with(item, "package.json") ? add_npm_project(recipe, paths, item, err)
                                           : add_package(recipe, paths, item, &recipe->npm, err);
}

/* A file of that name which `code` lists, or which is at the top of a folder that it lists. Else NULL. */
static json_t *find_in_code(const json_t *code, const struct path_access *paths, const char *name)
{
    for (size_t i = 0; i < json_array_size(code); i++) {
        const json_t *item = json_array_get(code, i);
        const char *entry = json_is_string(item) ? json_string_value(item) : json_text_at(item, "repo");
        OWNED_MEMORY char *inside = join_parts(same_text(entry, ".") || !entry ? "" : entry, name);
        OWNED_MEMORY char *sibling = beside(entry ? entry : "", name);
        if (entry && exists(paths, inside, S_IFREG))
            return json_pack("[o]", json_lossy_text(inside));
        if (entry && fnmatch(entry, sibling, 0) == 0 && exists(paths, sibling, S_IFREG))
            return json_pack("[o]", json_lossy_text(sibling));
    }
    return NULL;
}

/* The script is `script`, or the first Python file that the command names. */
static bool read_script(struct recipe *recipe, const struct manifest *manifest, const struct path_access *paths,
                        struct buffer *out, struct error *err)
{
    if (json_text_at(manifest->settings, "script")) {
        buffer_add(out, json_text_at(manifest->settings, "script"));
        return true;
    }
    OWNED_MEMORY char *command = strings_join(&manifest->spec->command, " ");
    for (char *rest = command, *word; (word = strsep(&rest, " \t\n;'\""));) {
        if (!ends_with(word, ".py"))
            continue;
        word += starts_with(word, "/workspace/") ? strlen("/workspace/") : 0;
        if (exists(paths, word, S_IFREG))
            return read_file(recipe, paths, word, out, err);
        /* After a `cd`, or for code from elsewhere. */
        OWNED(json) json_t *found = find_in_code(json_object_get(manifest->settings, "code"), paths, word);
        if (found)
            return read_file(recipe, paths, json_string_value(json_array_get(found, 0)), out, err);
    }
    return true;
}

static bool work_out(struct recipe *recipe, const struct manifest *manifest, const struct path_access *paths,
                     struct error *err)
{
    const json_t *code = json_object_get(manifest->settings, "code");
    OWNED(buffer) struct buffer script = {0};
    json_t *listed;
    if (!read_script(recipe, manifest, paths, &script, err) || !script_dependencies(buffer_text(&script), &listed, err))
        return false;
    recipe->settings = listed ? json_pack("{so}", "pip", listed)
                              : json_pack("{so* so*}", "pip", find_in_code(code, paths, "requirements.txt"), "npm",
                                          find_in_code(code, paths, "package.json"));
    return true;
}

bool recipe_read(struct recipe *recipe, const struct manifest *manifest, const struct path_access *paths,
                 struct error *err)
{
    json_t *given = json_object_get(manifest->settings, "setup");
    const struct node *node = node_at_key(manifest->node, "setup");
    if (!json_is_string(given))
        recipe->settings = json_deep_copy(given);
    else if (!work_out(recipe, manifest, paths, err))
        return node_blame(node, err);

    size_t count = 0;
    for (const struct field *manager = setup_fields; manager < setup_fields + 2; manager++) {
        const json_t *items = json_object_get(recipe->settings, manager->name);
        if ((count += json_array_size(items)) > PACKAGES_MAX)
            return node_error(node, err, "more than the limit of %d packages; list them in a file", PACKAGES_MAX);
        for (size_t i = 0; i < json_array_size(items); i++) {
            const char *item = json_string_value(json_array_get(items, i));
            if (!check_package(item, err) || !(manager == setup_fields ? add_pip : add_npm)(recipe, paths, item, err))
                return node_blame(node_at_index(node_at_key(node, manager->name), i), err);
        }
    }
    json_to_strings(json_object_get(recipe->settings, "files"), &recipe->files);
    if (count || json_object_get(recipe->settings, "run"))
        return true;
    json_decref(TAKE(recipe->settings));
    return !recipe->files.count ||
           node_error(node, err, "setup: `files` are for `run`; add that, or move them to `code`");
}

void recipe_cleanup(struct recipe *recipe)
{
    json_decref(recipe->settings);
    strings_cleanup(&recipe->files);
    strings_cleanup(&recipe->pip_flags);
    strings_cleanup(&recipe->pip);
    strings_cleanup(&recipe->npm);
    free(recipe->npm_project);
    free(recipe->remote);
}
