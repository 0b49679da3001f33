#include "jobs/manifest/repository.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "jobs/git/commit.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/npmrc.h"
#include "jobs/manifest/repository_commit.h"
#include "jobs/manifest/sent_repository.h"
#include "jobs/manifest/warnings.h"
#include "jobs/policy/network_rules.h"

enum { NESTING_MAX = 8 };

DEFINE_OWNED(pack_tar, struct tar, tar_free)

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

static bool add_link(struct packer *packer, const struct found_path *found, const char *path, struct error *err)
{
    char target[PATH_MAX] = "";
    if (readlinkat(found->fd, "", target, sizeof(target) - 1) < 0)
        return error_errno(err, "cannot read the link");
    return repository_add_link(packer, path, target, err);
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
    if (tree->in_place && !contents_claim_code(contents, path))
        return true;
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
    struct packer *packer = tree->contents->packer;
    OWNED_MEMORY char *source = join_parts(same_text(tree->path, ".") ? "" : tree->path, file->path);
    if (result == ACCESS_PRIVATE || (result == ACCESS_HIDDEN && !file->mode)) {
        findings_add(&packer->findings, source, "hidden", "left_out",
                     "hidden files are packed only when git tracks them or --allow-path names them; sandbatch's own, "
                     "credentials and the expected output of cases never");
        return true;
    }
    if (result == ACCESS_REFUSED)
        return false;
    return !repository_may_use(packer, path, source) || add_found(tree, git, file, &found, path, err);
}

static bool add_work_tree(const struct work_tree *tree, struct error *err)
{
    struct packer *packer = tree->contents->packer;
    OWNED_MEMORY char *real = found_path_real(tree->top, err);
    OWNED(git) struct git git = {0};
    OWNED(git_files) struct git_files files = {0};
    if (!real || !git_open(&git, real, tree->roots, tar_tmp_folder(packer->tar), err))
        return false;
    const struct private_files *private = tree->contents->paths->private;
    const char *ref = json_text_at(tree->record, "ref");
    if ((ref || tree->history) && !path_access_check_whole(tree->contents->paths, real, err))
        return false;
    if (!tree->level && (ref || git.bare))
        return git_select(&git, ref, err) && repository_add_commit(packer, &git, private, tree->record, err);
    if (!git_list_files(&git, &files, err))
        return false;
    for (size_t i = 0; i < files.count; i++)
        if (!add_file(tree, &git, &files.items[i], err))
            return error_wrap(err, "%s", files.items[i].path);
    OWNED_MEMORY char *commit = tree->level ? NULL : git_head(&git);
    if (commit)
        json_object_set_new(tree->record, "commit", json_string(commit));
    return !tree->history || repository_add_history(packer, &git, private, tree->target, err);
}

/* Packs the repository by itself, with no guardrail, and records that tar. */
static bool record_for_server(const struct work_tree *tree, struct error *err)
{
    json_t *entry = sent_repository_entry(tree->contents->paths, tree->top, tree->record);
    if (json_object_get(entry, "at"))
        return true;
    struct policy unguarded = *tree->contents->packer->policy;
    unguarded.guardrails = NULL;
    OWNED(pack_tar) struct tar *tar = tar_new(tar_tmp_folder(tree->contents->packer->tar));
    OWNED(packer) struct packer packer;
    packer_start(&packer, tar, &unguarded, NULL);
    struct contents contents = *tree->contents;
    contents.packer = &packer;
    const struct found_path top = {.fd = tree->top->fd, .status = tree->top->status};
    struct work_tree alone = *tree;
    alone.contents = &contents;
    alone.top = &top;
    alone.in_place = false;
    if (!add_work_tree(&alone, err) || !packer_finish(&packer, err))
        return sent_record_failure(entry, err);
    return sent_repository_record(tree->top->sent, entry, &packer, tree->record, err);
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

bool repository_is_url(const char *repo)
{
    return repo && (strstr(repo, "://") || starts_with(repo, "git@"));
}

/* It is fetched later, by the worker that gathers the job's inputs. */
static bool reserve_for_url(struct packer *packer, const char *text, const char *target, struct error *err)
{
    struct url url;
    if (starts_with(text, "file://"))
        return error_invalid(err, "a repository on this machine is named by its path, without file://");
    if (strncasecmp(text, "http", strlen("http")) != 0)
        return error_invalid(err, "a repository is fetched over https or http; use its https:// URL, and give the "
                                  "policy a login for it under fetch.logins");
    const char *authority = strstr(text, "://") + strlen("://");
    if (authority[strcspn(authority, "@/")] == '@')
        return error_invalid(err, "a URL cannot hold a user name or a password, which would be stored; give the "
                                  "policy a login under fetch.logins");
    if (!url_parse(text, &url, err))
        return false;
    if (strpbrk(url.rest, "?#"))
        return error_invalid(err, "a repository's URL takes no query or fragment; name a branch with `ref`");
    if (!packer->paths_only && !policy_check_fetch(packer->policy, &url, err))
        return false;
    return !*target || packer_reserve(packer, target, err);
}

/* git's objects are compressed, so a guardrail would pass whatever they hold. */
static bool check_history_permitted(const struct policy *policy, struct error *err)
{
    OWNED(findings) struct findings unused = {0};
    OWNED_MEMORY char *blocked = guardrails_refuse_unscanned(policy->guardrails, "", &unused);
    return !blocked || error_as(err, CODE_NOT_PERMITTED,
                                "a repository's history cannot be scanned, and policy \"%s\" has a guardrail that "
                                "blocks; leave out `history`, or use another policy",
                                policy->name);
}

bool repository_add(const struct contents *contents, const json_t *value, const char *target, bool in_place,
                    struct error *err)
{
    const char *path = json_text_at(value, "repo");
    const bool history = json_is_true(json_object_get(value, "history"));
    json_t *record = add_record(contents, value, target, err);
    if (!record || (history && !check_history_permitted(contents->packer->policy, err)))
        return false;
    if (json_text_at(value, "ref") && !git_ref_check(json_text_at(value, "ref"), err))
        return false;
    if (repository_is_url(path))
        return reserve_for_url(contents->packer, path, target, err);
    if (contents->paths->remote && !contents->paths->sent) /* git would read a stranger's repository on the host */
        return error_as(err, CODE_NOT_PERMITTED,
                        "a tar can name a `repo` only as a URL; give that, or use `sandbatch submit --server`");
    OWNED(found_path) struct found_path top = {.fd = -1};
    if (path_access_find(contents->paths, path, &top, err) != ACCESS_OK)
        return false;
    const struct work_tree tree = {contents, &top, path, target, &contents->paths->roots, in_place, history, 0, record};
    if (*target && !packer_add_folder(contents->packer, target, err))
        return error_wrap(err, "repo \"%s\"", path);
    if (path_access_is_sent(contents->paths))
        return sent_repository_add(contents, &top, record, in_place, err) || error_wrap(err, "repo \"%s\"", path);
    if (top.sent)
        return record_for_server(&tree, err) || error_wrap(err, "repo \"%s\"", path);
    return add_work_tree(&tree, err) || error_wrap(err, "repo \"%s\"", path);
}
