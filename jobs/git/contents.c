/* What a repository holds: its files, and its history. */
#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/git/internal.h"

enum { ALTERNATES_LEVELS_MAX = 5 };

static void add_file(struct git_files *files, const char *path, unsigned mode)
{
    size_t size = strlen(path) - ends_with(path, "/");
    if (!files->count || !same_text(files->items[files->count - 1].path, path)) /* a conflict has several stages */
        *APPEND(files->items, files->count) = (struct git_file){xstrndup(path, size), mode};
}

bool git_list_files(struct git *git, struct git_files *out, struct error *err)
{
    OWNED(buffer) struct buffer tracked = {0};
    OWNED(buffer) struct buffer others = {0};
    if (!git_run(git, NULL, GIT_ARGUMENTS("ls-files", "-z", "-t", "--stage"), NULL, &tracked, err) ||
        !git_run(git, NULL, GIT_ARGUMENTS("ls-files", "-z", "--others", "--exclude-standard"), NULL, &others, err))
        return false;
    /* TAG MODE OBJECT STAGE, a tab, and the path. */
    for (const char *at = tracked.data, *tab; at < tracked.data + tracked.size && (tab = strchr(at, '\t'));
         at += strlen(at) + 1) {
        buffer_append(&git->entries, at + 2, strlen(at + 2) + 1);
        if (*at == 'S')
            buffer_append(&git->sparse, tab + 1, strlen(tab + 1) + 1);
        add_file(out, tab + 1, (unsigned)strtoul(at + 2, NULL, 8));
    }
    for (const char *at = others.data; at && at < others.data + others.size; at += strlen(at) + 1)
        add_file(out, at, 0);
    return true;
}

bool git_list_tracked(const struct git *git, const char *folder, struct strings *out, struct error *err)
{
    OWNED(buffer) struct buffer names = {0};
    if (!git_run(git, NULL, GIT_ARGUMENTS("-C", folder, "ls-files", "-z"), NULL, &names, err))
        return false;
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1)
        strings_add(out, names.data + at);
    return true;
}

void git_files_cleanup(struct git_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
}

/* A repository may take objects from others, which must be permitted too. */
static bool check_objects(const struct git *git, const char *folder, int level, struct error *err)
{
    if (!git_check_path(git, folder, err))
        return false;
    OWNED_MEMORY char *list = git_read_small(folder, "info/alternates");
    for (char *rest = list, *line; (line = strsep(&rest, "\n"));) {
        if (!*line || *line == '#')
            continue;
        if (*line == '"' || level == ALTERNATES_LEVELS_MAX)
            return error_invalid(err, "cannot follow %s/info/alternates; run `git repack -a`, and remove that file",
                                 folder);
        OWNED_MEMORY char *other = *line == '/' ? xstrdup(line) : path_join(folder, line);
        if (!check_objects(git, other, level + 1, err))
            return false;
    }
    return true;
}

static bool borrow_refs(const struct git *git, struct error *err)
{
    OWNED_MEMORY char *head_path = path_join(git->own_folder, "HEAD");
    OWNED_MEMORY char *head = git_read_small(git->own_folder, "HEAD");
    return git_check_path(git, head_path, err) && git_write(git->scratch, "HEAD", head ? head : "", err) &&
           git_borrow(git, git->common_folder, "refs", err) && git_borrow(git, git->common_folder, "packed-refs", err);
}

char *git_head(const struct git *git)
{
    if (git->reftable || !borrow_refs(git, IGNORED_ERROR))
        return NULL;
    OWNED_MEMORY char *commit = git_ask_line(git, GIT_ARGUMENTS("rev-parse", "-q", "--verify", "HEAD"), IGNORED_ERROR);
    return commit && *commit ? TAKE(commit) : NULL;
}

bool git_borrow_history(const struct git *git, struct error *err)
{
    if (git->reftable)
        return error_invalid(
            err,
            "its refs are in a reftable; run `git refs migrate --ref-format=files`, or leave out `history` and `ref`");
    OWNED_MEMORY char *objects = path_join(git->common_folder, "objects");
    return check_objects(git, objects, 0, err) && borrow_refs(git, err) &&
           git_borrow(git, git->common_folder, "shallow", err);
}

static bool copy_small(const struct git *git, const char *name, const char *more, const char *folder, struct error *err)
{
    OWNED_MEMORY char *text = git_read_small(git->scratch, name);
    OWNED_MEMORY char *whole = xasprintf("%s%s%s", text ? text : "", text && *text ? "\n" : "", more);
    return !*whole || git_write(folder, name, whole, err);
}

/* A new index has no times or inodes of the host in it, so the same work tree gives the same bytes. */
static bool write_index(const struct git *git, const char *index, struct error *err)
{
    return git_run(git, index, GIT_ARGUMENTS("update-index", "-z", "--index-info"), &git->entries, NULL, err) &&
           (!git->sparse.size || git_run(git, index, GIT_ARGUMENTS("update-index", "-z", "--skip-worktree", "--stdin"),
                                         &git->sparse, NULL, err));
}

static bool write_objects(const struct git *git, const char *index, const struct buffer *refs, const char *folder,
                          struct error *err)
{
    OWNED(buffer) struct buffer tips = {0};
    OWNED_MEMORY char *head = git_read_small(git->scratch, "HEAD");
    OWNED_MEMORY char *packs = path_join(folder, "objects/pack");
    OWNED_MEMORY char *base = path_join(packs, "pack");
    buffer_add(&tips, head && !starts_with(head, "ref:") ? "HEAD\n" : "");
    for (const char *at = buffer_text(refs); *at; at += strcspn(at, "\n") + 1)
        buffer_printf(&tips, "%.*s\n", (int)strcspn(at, " "), at);
    if (make_folders(packs, 0700, err) &&
        git_run(git, index,
                GIT_ARGUMENTS("pack-objects", "-q", "--revs", "--indexed-objects", "--non-empty", "--delta-base-offset",
                              "--threads=1", base),
                &tips, NULL, err))
        return true;
    return err->kind == ERROR_INVALID &&
           error_wrap(err, "its history is damaged, or is a partial clone's; clone it whole, or leave out `history`");
}

/* Lines for packed-refs. After git_select they are its branch and the tags in its history, and HEAD is put on it. */
static bool list_refs(const struct git *git, struct buffer *out, struct error *err)
{
    const char *format = "--format=%(objectname) %(refname)";
    if (!git->commit)
        return git_borrow_history(git, err) &&
               git_run(git, NULL, GIT_ARGUMENTS("for-each-ref", format, "refs/heads", "refs/tags"), NULL, out, err);
    if (git->branch)
        buffer_printf(out, "%s %s\n", git->commit, git->branch);
    OWNED_MEMORY char *head = git->branch ? xasprintf("ref: %s", git->branch) : xstrdup(git->commit);
    return git_write(git->scratch, "HEAD", head, err) &&
           git_run(git, NULL, GIT_ARGUMENTS("for-each-ref", format, "--merged", git->commit, "refs/tags"), NULL, out,
                   err);
}

char *git_export(struct git *git, const char *excludes, struct error *err)
{
    OWNED_MEMORY char *folder = path_join(git->scratch, "export");
    OWNED_MEMORY char *index = path_join(folder, "index");
    OWNED_MEMORY char *format = git_plain_config(git);
    OWNED_MEMORY char *config = xasprintf("%s[user]\n\tname = sandbox\n\temail = sandbox@localhost\n", format);
    OWNED(buffer) struct buffer refs = {0};
    OWNED_MEMORY char *heads = path_join(folder, "refs/heads");
    if (!list_refs(git, &refs, err))
        return NULL;
    if (!git_write(folder, "config", config, err) || !git_write(folder, "packed-refs", buffer_text(&refs), err))
        return NULL;
    if (!copy_small(git, "HEAD", "", folder, err) || !copy_small(git, "shallow", "", folder, err) ||
        !copy_small(git, "info/exclude", excludes, folder, err))
        return NULL;
    if (!write_index(git, index, err) || !write_objects(git, index, &refs, folder, err) ||
        !make_folders(heads, 0700, err))
        return NULL;
    return TAKE(folder);
}

bool git_export_has_path(const struct git *git, const char *folder, const char *pathspec, bool *found,
                         struct error *err)
{
    OWNED(buffer) struct buffer staged = {0};
    OWNED(buffer) struct buffer commit = {0};
    if (!git_run(git, NULL, GIT_ARGUMENTS("--git-dir", folder, "ls-files", "--", pathspec), NULL, &staged, err) ||
        !git_run(git, NULL,
                 GIT_ARGUMENTS("--git-dir", folder, "rev-list", "-1", "--all", "--full-history", "--", pathspec), NULL,
                 &commit, err))
        return false;
    *found |= staged.size || commit.size;
    return true;
}
