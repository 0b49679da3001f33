/* One commit of a repository: finds it, and reads its files. */
#include "jobs/git/commit.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/git/internal.h"

bool git_ref_check(const char *ref, struct error *err)
{
    bool plain = *ref && *ref != '-' && strlen(ref) <= 255 && !strpbrk(ref, " ~^:?*[\\\x7f") && !strstr(ref, "..") &&
                 !strstr(ref, "@{");
    for (const char *at = ref; *at; at++)
        plain = plain && (unsigned char)*at >= ' ';
    return plain || error_invalid(err, "\"%.100s\" is not a branch, a tag or a commit's id, such as main or v1.2", ref);
}

bool git_is_object_id(const char *text)
{
    return (strlen(text) == 40 || strlen(text) == 64) && !text[strspn(text, "0123456789abcdef")];
}

static char *find_commit(const struct git *git, const char *name, struct error *err)
{
    OWNED_MEMORY char *peeled = xasprintf("%s^{commit}", name);
    return git_ask_line(git, GIT_ARGUMENTS("rev-parse", "-q", "--verify", peeled), err);
}

static void select_commit(struct git *git, const char *commit, const char *branch)
{
    git->commit = xstrdup(commit);
    git->branch = branch && starts_with(branch, "refs/heads/") ? xstrdup(branch) : NULL;
}

static bool select_head(struct git *git, struct error *err)
{
    OWNED_MEMORY char *commit = find_commit(git, "HEAD", err);
    OWNED_MEMORY char *branch = commit ? git_ask_line(git, GIT_ARGUMENTS("symbolic-ref", "-q", "HEAD"), err) : NULL;
    if (!branch)
        return false;
    if (!*commit)
        return error_as(err, CODE_NOT_FOUND, "its default branch has no commit; name a branch with `ref`");
    select_commit(git, commit, branch);
    return true;
}

bool git_select(struct git *git, const char *ref, struct error *err)
{
    if (!git_borrow_history(git, err))
        return false;
    if (!ref || same_text(ref, "HEAD"))
        return select_head(git, err);
    if (!git_ref_check(ref, err))
        return false;
    /* A branch comes before a tag of the same name, as with `git clone --branch`. */
    OWNED(strings) struct strings names = {0};
    if (!git_is_object_id(ref))
        strings_addf(&names, "refs/heads/%s", ref);
    strings_add(&names, ref);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *commit = find_commit(git, names.items[i], err);
        if (!commit)
            return false;
        if (*commit) {
            select_commit(git, commit, names.items[i]);
            return true;
        }
    }
    return error_as(err, CODE_NOT_FOUND, "it has no branch, tag or commit \"%s\"; correct `ref`", ref);
}

bool git_list_commit(struct git *git, struct commit_files *out, struct error *err)
{
    struct buffer *list = &out->listing;
    if (!git_run(git, NULL, GIT_ARGUMENTS("ls-tree", "-r", "-l", "-z", "--full-tree", git->commit), NULL, list, err))
        return false;
    /* MODE TYPE OBJECT SIZE, a tab, and the path. */
    for (size_t at = 0; at < list->size;) {
        char *rest = list->data + at;
        at += strlen(rest) + 1;
        const char *mode = strsep(&rest, " ");
        strsep(&rest, " ");
        const char *id = strsep(&rest, " "), *size = strsep(&rest, "\t");
        if (strstr(size, "BAD"))
            return error_invalid(err, "it lacks the content of %.200s, as a partial clone does; clone it whole", rest);
        *APPEND(out->items, out->count) =
            (struct commit_file){rest, (unsigned)strtoul(mode, NULL, 8), id, {.size_bytes = strtoll(size, NULL, 10)}};
        out->size_bytes += out->items[out->count - 1].content.size_bytes;
        buffer_printf(&git->entries, "%s %s 0\t", mode, id);
        buffer_append(&git->entries, rest, strlen(rest) + 1);
    }
    return true;
}

bool git_list_exported(const struct git *git, const char *folder, struct commit_files *out, struct error *err)
{
    if (!git_run(git, NULL, GIT_ARGUMENTS("--git-dir", folder, "cat-file", "--batch-all-objects", "--batch-check"),
                 NULL, &out->listing, err))
        return false;
    /* Lines of OBJECT TYPE SIZE. */
    for (char *rest = out->listing.data, *line; (line = strsep(&rest, "\n"));) {
        const char *id = strsep(&line, " "), *type = strsep(&line, " ");
        if (line && same_text(type, "blob"))
            *APPEND(out->items, out->count) =
                (struct commit_file){NULL, GIT_MODE_FILE, id, {.size_bytes = strtoll(line, NULL, 10)}};
    }
    return true;
}

bool git_read_commit(const struct git *git, struct commit_files *files, struct error *err)
{
    OWNED_FD int ids_fd = file_anonymous(git->scratch, err);
    if (ids_fd < 0 || (files->fd = file_anonymous(git->scratch, err)) < 0)
        return false;
    /* With a format of one character, git writes that and a line end, then the content and another line end. */
    OWNED(buffer) struct buffer ids = {0};
    int64_t offset = 0;
    for (struct commit_file *file = files->items; file && file < files->items + files->count; file++) {
        if (file->mode == GIT_MODE_SUBMODULE)
            continue;
        buffer_printf(&ids, "%s\n", file->id);
        file->content.fd = files->fd;
        file->content.offset = offset + 2;
        offset += file->content.size_bytes + 3;
    }
    if (!sink_to_fd(&ids_fd, buffer_text(&ids), ids.size, err) ||
        !git_run_on_files(git, NULL, GIT_ARGUMENTS("cat-file", "--batch=-", "--buffer"), ids_fd, files->fd, err))
        return false;
    struct stat written;
    return (fstat(files->fd, &written) == 0 && written.st_size == offset) ||
           error_invalid(err, "its objects are damaged; `git fsck` says which");
}

void commit_files_cleanup(struct commit_files *files)
{
    free(files->items);
    buffer_cleanup(&files->listing);
    fd_cleanup(&files->fd);
}
