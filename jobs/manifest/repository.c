#include "jobs/manifest/repository.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/text.h"
#include "jobs/git/git.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/npmrc.h"
#include "jobs/manifest/warnings.h"

enum { NESTING_MAX = 8 };

/* What a job finds beside a repository that is /workspace itself. */
#define WORKSPACE_EXCLUDES "/in/\n/out/\n/.home/\n/.sandbatch*\n/__script__.*\n"

bool workspace_owns(const char *path)
{
    return path_is_reserved(path) || path_is_within(path, ".home") || starts_with(path, "__script__.");
}

struct work_tree {
    const struct contents *contents;
    const struct found_path *top;
    const char *path;   /* for messages */
    const char *target; /* below /workspace */
    const struct strings *roots;
    bool in_place;
    bool history;
    int level;
    json_t *record; /* the outermost one's, which takes its commit */
};

static bool add_work_tree(const struct work_tree *tree, struct error *err);

static void leave_out(const struct work_tree *tree, const char *name, const char *kind, const char *why)
{
    OWNED_MEMORY char *source = join_parts(same_text(tree->path, ".") ? "" : tree->path, name);
    findings_add(&tree->contents->packer->findings, source, kind, "left_out", "%s", why);
}

/* Nothing can be packed below a reserved path, so only the job ever follows a link, inside its sandbox. */
static bool add_link(struct packer *packer, const struct found_path *found, const char *path, struct error *err)
{
    char target[PATH_MAX] = "";
    if (readlinkat(found->fd, "", target, sizeof(target) - 1) < 0)
        return error_errno(err, "cannot read the link");
    if (!text_is_valid(target, strlen(target)))
        return error_invalid(err, "the link's target is not UTF-8; rename that file");
    if (!packer_has_room(packer, 1, 0, err) || !packer_reserve(packer, path, err))
        return false;
    packer->pack.file_count++;
    return tar_add_link(packer->tar, path, target, err);
}

static bool add_regular(const struct contents *contents, const struct found_path *found, const char *path,
                        bool executable, bool in_history, struct error *err)
{
    struct packer *packer = contents->packer;
    OWNED_FD int fd = found_path_open(found, path, err);
    if (fd < 0)
        return false;
    manifest_warnings_check_script(fd, path, contents->command, &packer->findings);
    const struct content content = {.path = path, .is_code = true, .executable = executable, .fd = fd};
    return packer_has_room(packer, 1, found->status.st_size, err) &&
           npmrc_pack_or_add(packer, &content, in_history, err);
}

/* A submodule that was never checked out is an empty folder. */
static bool add_inner(const struct work_tree *tree, const struct git *git, const struct found_path *found,
                      const char *name, const char *target, struct error *err)
{
    OWNED_MEMORY char *path = path_join(tree->path, name);
    struct work_tree inner = *tree;
    inner.top = found;
    inner.path = path;
    inner.target = target;
    inner.roots = &git->roots;
    if (++inner.level > NESTING_MAX)
        return error_invalid(err, "repositories are nested deeper than the limit of %d", NESTING_MAX);
    return packer_add_folder(tree->contents->packer, target, err) &&
           (faccessat(found->fd, ".git", F_OK, 0) != 0 || add_work_tree(&inner, err));
}

static bool add_found(const struct work_tree *tree, const struct git *git, const struct git_file *file,
                      const struct found_path *found, const char *path, struct error *err)
{
    const struct contents *contents = tree->contents;
    mode_t mode = found->status.st_mode;
    if (S_ISDIR(mode))
        return (file->mode && file->mode != GIT_MODE_SUBMODULE) || add_inner(tree, git, found, file->path, path, err);
    if (tree->in_place && json_object_get(contents->code_paths, path) && packer_holds(contents->packer, path))
        return true;
    if (tree->in_place)
        json_object_set_new_nocheck(contents->code_paths, path, json_true());
    if (S_ISLNK(mode))
        return add_link(contents->packer, found, path, err);
    const bool executable = (git->ignores_modes && file->mode ? file->mode : mode) & S_IXUSR;
    return add_regular(contents, found, path, executable, tree->history && file->mode, err);
}

static bool add_file(const struct work_tree *tree, const struct git *git, const struct git_file *file,
                     struct error *err)
{
    if (!path_is_plain(file->path) || git_path_is_internal(file->path))
        return error_invalid(err, "git itself would refuse this path, so the index is damaged; run `git reset`");
    OWNED_MEMORY char *path = join_parts(tree->target, file->path);
    OWNED(found_path) struct found_path found = {.fd = -1};
    enum access_result result = path_access_find_below(tree->contents->paths, tree->top, file->path, &found, err);
    if (result == ACCESS_MISSING) /* deleted, or outside a sparse checkout */
        return true;
    if (result == ACCESS_PRIVATE || (result == ACCESS_HIDDEN && !file->mode))
        leave_out(tree, file->path, "hidden",
                  "hidden files are packed only when git tracks them or --allow-path names them; sandbatch's own and "
                  "credentials never");
    else if (result == ACCESS_REFUSED)
        return false;
    else if (starts_with(path, "out/") || starts_with(path, ".sandbatch") || same_text(path, "out") ||
             same_text(path, "in") || same_text(path, ".home"))
        leave_out(tree, file->path, "reserved",
                  "that place in /workspace is sandbatch's own; give the repository a folder with `as`");
    else
        return add_found(tree, git, file, &found, path, err);
    return true;
}

/* A folder that git_export wrote. */
static bool add_exported(const struct contents *contents, const char *source, const char *path, struct error *err)
{
    OWNED(found_path) struct found_path found = {.fd = open(source, O_PATH | O_CLOEXEC)};
    if (found.fd < 0 || fstat(found.fd, &found.status) != 0)
        return error_errno(err, "cannot read %s", source);
    if (!S_ISDIR(found.status.st_mode))
        return add_regular(contents, &found, path, false, false, err);
    OWNED(strings) struct strings names = {0};
    if (!folder_list(source, &names, err) || !packer_add_folder(contents->packer, path, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *inner_source = path_join(source, names.items[i]);
        OWNED_MEMORY char *inner_path = path_join(path, names.items[i]);
        if (!add_exported(contents, inner_source, inner_path, err))
            return false;
    }
    return true;
}

/* A file that is left out of the work tree would still be in the objects, and so would its earlier versions. */
static bool check_history(const struct private_files *private, const struct git *git, const char *exported,
                          struct error *err)
{
    bool found = false;
    if (!git_export_has_path(git, exported, ":(glob)**/" HOME_DATABASE_NAME, &found, err))
        return false;
    const char *what = HOME_DATABASE_NAME;
    for (size_t i = 0; !found && i < private->credential_count; i++) {
        what = private->credentials[i].path;
        OWNED_MEMORY char *pathspec = xasprintf(":(literal)%s", what);
        if (path_is_within(what, git->work_tree) && !git_export_has_path(git, exported, pathspec, &found, err))
            return false;
        if (private->credentials[i].content.size && !git_export_has_content(git, exported, what, &found, err))
            return false;
    }
    return !found || error_as(err, CODE_NOT_PERMITTED,
                              "its history holds %s, and no job may read a credential or a sandbatch home; leave out "
                              "`history`, or remove that file from every commit",
                              what);
}

static bool add_work_tree(const struct work_tree *tree, struct error *err)
{
    struct packer *packer = tree->contents->packer;
    OWNED_MEMORY char *real = found_path_real(tree->top, err);
    OWNED(git) struct git git = {0};
    OWNED(git_files) struct git_files files = {0};
    if (!real || !git_open(&git, real, tree->roots, tar_tmp_folder(packer->tar), err) ||
        !git_list_files(&git, &files, err))
        return false;
    for (size_t i = 0; i < files.count; i++)
        if (!add_file(tree, &git, &files.items[i], err))
            return error_wrap(err, "%s", files.items[i].path);
    OWNED_MEMORY char *commit = tree->level ? NULL : git_head(&git);
    if (commit)
        json_object_set_new(tree->record, "commit", json_string(commit));
    if (!tree->history)
        return true;
    OWNED_MEMORY char *exported = git_export(&git, *tree->target ? "" : WORKSPACE_EXCLUDES, err);
    OWNED_MEMORY char *path = join_parts(tree->target, ".git");
    if (!exported || !check_history(tree->contents->paths->private, &git, exported, err))
        return false;
    return add_exported(tree->contents, exported, path, err);
}

const json_t *repository_with_patch(const json_t *repos)
{
    for (size_t i = 0; i < json_array_size(repos); i++)
        if (json_is_true(json_object_get(json_array_get(repos, i), "patch")))
            return json_array_get(repos, i);
    return NULL;
}

/* Adds its record to the job's, and gives that. */
static json_t *add_record(const struct contents *contents, const json_t *value, const char *target, struct error *err)
{
    if (json_is_true(json_object_get(value, "patch")) && repository_with_patch(contents->repos)) {
        error_invalid(err, "a job has one changes.patch, so only one repo can have `patch: true`");
        return NULL;
    }
    json_t *record = json_deep_copy(value);
    json_object_del(record, "as");
    json_object_set_new(record, "path", json_lossy_text(target));
    json_array_append_new(contents->repos, record);
    return record;
}

bool repository_add(const struct contents *contents, const json_t *value, const char *target, bool in_place,
                    struct error *err)
{
    const char *path = json_text_at(value, "repo");
    const bool history = json_is_true(json_object_get(value, "history"));
    json_t *record = add_record(contents, value, target, err);
    if (!record)
        return false;
    if (contents->paths->remote) /* git would read a stranger's repository on the host */
        return error_as(err, CODE_NOT_PERMITTED,
                        "`repo` cannot be sent to a server; upload what `git archive` gives, and list it under `code`");
    if (strstr(path, "://") || starts_with(path, "git@"))
        return error_invalid(err, "repo takes a folder, not an address; clone \"%.200s\" first", path);
    OWNED(found_path) struct found_path top = {.fd = -1};
    if (path_access_find(contents->paths, path, &top, err) != ACCESS_OK)
        return false;
    const struct work_tree tree = {contents, &top, path, target, &contents->paths->roots, in_place, history, 0, record};
    return ((!*target || packer_add_folder(contents->packer, target, err)) && add_work_tree(&tree, err)) ||
           error_wrap(err, "repo \"%s\"", path);
}
