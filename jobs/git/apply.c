#include "jobs/git/apply.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "jobs/git/commit.h"
#include "jobs/git/internal.h"

EMBEDDED(guarded_paths_txt)

enum { NAMED_PATHS_MAX = 10 };

static void list_guarded_patterns(struct strings *out)
{
    OWNED_MEMORY char *text = xstrdup(embedded_guarded_paths_txt);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*line && *line != '#')
            strings_add(out, line);
}

static bool is_guarded(const struct strings *patterns, const char *path)
{
    OWNED_MEMORY char *parts = xstrdup(path);
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));)
        for (size_t i = 0; i < patterns->count; i++)
            if (fnmatch(patterns->items[i], part, FNM_CASEFOLD) == 0)
                return true;
    return false;
}

static bool is_allowed(const struct strings *allowed, const char *path)
{
    for (size_t i = 0; i < allowed->count; i++) {
        const char *given = allowed->items[i] + (starts_with(allowed->items[i], "./") ? strlen("./") : 0);
        OWNED_MEMORY char *folder = xstrndup(given, strlen(given) - ends_with(given, "/"));
        if (*folder && path_is_within(path, folder))
            return true;
    }
    return false;
}

/* It looks at what the patch did to the tree, so it does not matter how the patch spells a path. */
static bool check_changes(const struct git *git, const struct apply_request *request, const char *tree,
                          struct error *err)
{
    OWNED(buffer) struct buffer changes = {0};
    if (!git_run(git, NULL, GIT_ARGUMENTS("diff-tree", "-r", "-z", "--no-renames", request->base, tree), NULL, &changes,
                 err))
        return false;
    OWNED(strings) struct strings patterns = {0};
    OWNED(strings) struct strings refused = {0};
    list_guarded_patterns(&patterns);
    /* :OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS, a NUL, and the path. */
    for (size_t at = 0; at < changes.size;) {
        const char *modes = changes.data + at, *path = modes + strlen(modes) + 1;
        at += strlen(modes) + strlen(path) + 2;
        const bool is_submodule = starts_with(modes, ":160000") || starts_with(modes + strlen(":100644"), " 160000");
        if ((is_submodule || is_guarded(&patterns, path)) && !is_allowed(request->allowed, path) &&
            refused.count < NAMED_PATHS_MAX)
            strings_addf(&refused, "%.150s", path);
    }
    OWNED_MEMORY char *names = strings_join(&refused, ", ");
    return !refused.count ||
           error_as(err, CODE_NOT_PERMITTED,
                    "the patch changes %s, which can run code outside the sandbox; read the patch, and then name each "
                    "file or its folder with --allow",
                    names);
}

static char *write_tree(const struct git *git, const struct apply_request *request, struct error *err)
{
    OWNED_MEMORY char *peeled = xasprintf("%s^{commit}", request->base);
    OWNED_MEMORY char *base = git_ask_line(git, GIT_ARGUMENTS("rev-parse", "-q", "--verify", peeled), err);
    if (base && !*base)
        error_as(err, CODE_NOT_FOUND, "%s does not have the job's commit, %s; run `git fetch` there", request->folder,
                 request->base);
    if (!base || !*base || !git_run(git, NULL, GIT_ARGUMENTS("read-tree", base), NULL, NULL, err))
        return NULL;
    if (!git_run_on_files(git, NULL, GIT_ARGUMENTS("apply", "--cached", "--whitespace=nowarn"), request->patch_fd, -1,
                          err)) {
        if (strstr(err->message, "error: invalid path '"))
            error_prefix(err, "the patch has a name or a link that git holds unsafe to check out, and --allow cannot "
                              "permit it; take the rest with `sandbatch get` and `git apply --exclude`");
        else
            error_prefix(err,
                         "the patch does not fit commit %.12s, as when the job changed a file that was not committed "
                         "as it was packed, or a submodule",
                         base);
        return NULL;
    }
    return git_ask_line(git, GIT_ARGUMENTS("write-tree", "--missing-ok"), err);
}

/* A setting of the repository or of the user. Reading one runs nothing. */
static char *read_identity(struct git *git, const char *variable, const char *key, const char *fallback)
{
    const char *given = getenv(variable);
    if (given && *given)
        return xstrdup(given);
    git->reads_user_settings = true;
    OWNED_MEMORY char *value =
        git_ask_line(git, GIT_ARGUMENTS("--git-dir", git->own_folder, "config", "--get", key), IGNORED_ERROR);
    git->reads_user_settings = false;
    return value && *value ? TAKE(value) : xstrdup(fallback);
}

static char *write_commit(struct git *git, const struct apply_request *request, const char *tree, struct error *err)
{
    OWNED_MEMORY char *name = read_identity(git, "GIT_AUTHOR_NAME", "user.name", "sandbatch");
    OWNED_MEMORY char *email = read_identity(git, "GIT_AUTHOR_EMAIL", "user.email", "sandbatch@localhost");
    for (const char *const *role = (const char *const[]){"AUTHOR", "COMMITTER", NULL}; *role; role++) {
        strings_addf(&git->env, "GIT_%s_NAME=%s", *role, name);
        strings_addf(&git->env, "GIT_%s_EMAIL=%s", *role, email);
        strings_addf(&git->env, "GIT_%s_DATE=@%" PRId64 " +0000", *role, request->time_ms / 1000);
    }
    OWNED(buffer) struct buffer commit = {0};
    if (!git_run(git, NULL, GIT_ARGUMENTS("commit-tree", "-p", request->base, "-m", request->message, tree), NULL,
                 &commit, err))
        return NULL;
    return xstrndup(commit.data, strcspn(commit.data, "\n"));
}

/* The only two writes to the repository: a pack of the new objects, and the new ref. Hooks are off. */
static bool add_branch(const struct git *git, const struct apply_request *request, const char *ref, const char *commit,
                       struct error *err)
{
    OWNED_MEMORY char *existing =
        git_ask_line(git, GIT_ARGUMENTS("--git-dir", git->own_folder, "rev-parse", "-q", "--verify", ref), err);
    if (!existing)
        return false;
    if (*existing)
        return same_text(existing, commit) ||
               error_invalid(err, "%s already has a branch %s; choose another name", request->folder, request->branch);
    OWNED_MEMORY char *head =
        git_ask_line(git, GIT_ARGUMENTS("--git-dir", git->own_folder, "symbolic-ref", "-q", "HEAD"), err);
    if (!git->bare && same_text(head, ref))
        return error_invalid(err, "the work tree is on the branch %s; choose another name", request->branch);

    OWNED(buffer) struct buffer range = {0};
    buffer_printf(&range, "%s\n^%s\n", commit, request->base);
    OWNED_FD int range_fd = file_anonymous(git->scratch, err);
    OWNED_FD int pack_fd = file_anonymous(git->scratch, err);
    if (range_fd < 0 || pack_fd < 0 || !sink_to_fd(&range_fd, range.data, range.size, err))
        return false;
    return git_run_on_files(git, NULL, GIT_ARGUMENTS("pack-objects", "-q", "--revs", "--stdout"), range_fd, pack_fd,
                            err) &&
           git_run_on_files(git, NULL, GIT_ARGUMENTS("--git-dir", git->own_folder, "index-pack", "--stdin"), pack_fd,
                            -1, err) &&
           git_run(git, NULL,
                   GIT_ARGUMENTS("--git-dir", git->own_folder, "update-ref", "--no-deref", "-m", "sandbatch apply", ref,
                                 commit, ""),
                   NULL, NULL, err);
}

static bool open_repository(struct git *git, const struct apply_request *request, const char *ref, struct error *err)
{
    OWNED_MEMORY char *folder = realpath(request->folder, NULL);
    if (!folder)
        return error_as(err, CODE_NOT_FOUND, "there is no folder %s; --repo takes a clone on this machine",
                        request->folder);
    if (!git_open_objects(git, folder, request->tmp_folder, err))
        return error_wrap(err, "%s", request->folder);
    if (!git_ref_check(request->branch, err) || same_text(request->branch, "HEAD") ||
        !git_run(git, NULL, GIT_ARGUMENTS("check-ref-format", ref), NULL, NULL, err))
        return error_invalid(err, "\"%.100s\" is not a name for a branch; choose one like agent/17", request->branch);
    return true;
}

char *git_apply(const struct apply_request *request, struct error *err)
{
    OWNED(git) struct git git = {0};
    OWNED_MEMORY char *ref = xasprintf("refs/heads/%s", request->branch);
    if (!open_repository(&git, request, ref, err))
        return NULL;
    OWNED_MEMORY char *tree = write_tree(&git, request, err);
    if (!tree || !check_changes(&git, request, tree, err))
        return NULL;
    OWNED_MEMORY char *commit = write_commit(&git, request, tree, err);
    return commit && add_branch(&git, request, ref, commit, err) ? TAKE(commit) : NULL;
}
