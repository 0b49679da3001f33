#include "jobs/git/patch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/git/internal.h"

void tree_files_cleanup(struct tree_files *files)
{
    free(files->items);
    *files = (struct tree_files){0};
}

static bool write_file(int fd, const struct tree_file *file, struct error *err)
{
    OWNED(buffer) struct buffer head = {0};
    buffer_printf(&head, "M %o inline \"", file->mode);
    for (const char *at = file->path; *at; at++)
        buffer_printf(&head, strchr("\"\\\n", *at) ? "\\%03o" : "%c", *at);
    buffer_printf(&head, "\"\ndata %" PRId64 "\n", file->content.size_bytes);
    return sink_to_fd(&fd, head.data, head.size, err) && blob_stream(&file->content, sink_to_fd, &fd, err);
}

/* Makes a branch whose one commit holds these files. */
static bool import(const struct git *git, const char *branch, const struct tree_files *files, struct error *err)
{
    OWNED_FD int fd = file_anonymous(git->scratch, err);
    OWNED_MEMORY char *head = xasprintf("commit refs/heads/%s\ncommitter sandbatch <> 0 +0000\ndata 0\n", branch);
    if (fd < 0 || !sink_to_fd(&fd, head, strlen(head), err))
        return false;
    for (size_t i = 0; i < files->count; i++)
        if (!write_file(fd, &files->items[i], err))
            return false;
    return git_run_on_files(git, NULL, GIT_ARGUMENTS("fast-import", "--quiet", "--depth=0"), fd, -1, err);
}

/* git reads a .gitignore from the index when that says that a sparse checkout has left the file out. */
static bool stage_ignore_files(const struct git *git, const struct tree_files *files, struct error *err)
{
    OWNED(buffer) struct buffer names = {0};
    for (size_t i = 0; i < files->count; i++)
        buffer_append(&names, files->items[i].path, strlen(files->items[i].path) + 1);
    return import(git, "ignores", files, err) &&
           git_run(git, NULL, GIT_ARGUMENTS("read-tree", "refs/heads/ignores"), NULL, NULL, err) &&
           git_run(git, NULL, GIT_ARGUMENTS("update-index", "-z", "--skip-worktree", "--stdin"), &names, NULL, err);
}

bool git_find_ignored(const struct git *git, const struct tree_files *ignore_files, const char *excludes,
                      const struct strings *paths, json_t *out, struct error *err)
{
    if (!paths->count || (!ignore_files->count && !*excludes))
        return true;
    if (!git_write(git->scratch, "info/exclude", excludes, err) || !stage_ignore_files(git, ignore_files, err))
        return false;
    /* With ./ in front, a name that starts with a colon is not taken for a pathspec's options. */
    OWNED(buffer) struct buffer asked = {0};
    for (size_t i = 0; i < paths->count; i++) {
        buffer_add(&asked, "./");
        buffer_append(&asked, paths->items[i], strlen(paths->items[i]) + 1);
    }
    OWNED(buffer) struct buffer ignored = {0};
    if (!git_ask(git, GIT_ARGUMENTS("check-ignore", "-z", "--stdin"), &asked, &ignored, err))
        return false;
    for (size_t at = 0; at < ignored.size; at += strlen(ignored.data + at) + 1)
        json_object_set_new_nocheck(out, ignored.data + at + strlen("./"), json_true());
    return true;
}

bool git_diff(const struct git *git, const struct tree_files *before, const struct tree_files *after, int out_fd,
              json_t *line_counts, struct error *err)
{
    OWNED(buffer) struct buffer counts = {0};
    if (!import(git, "before", before, err) || !import(git, "after", after, err))
        return false;
    if (!git_run_on_files(git, NULL, GIT_ARGUMENTS("diff-tree", "-r", "--binary", "--full-index", "before", "after"),
                          -1, out_fd, err))
        return false;
    if (!git_run(git, NULL, GIT_ARGUMENTS("diff-tree", "-r", "-z", "--numstat", "before", "after"), NULL, &counts, err))
        return false;
    /* ADDED, a tab, REMOVED, a tab and the path. A binary file has - for both. */
    for (size_t at = 0; at < counts.size; at += strlen(counts.data + at) + 1) {
        const char *added = counts.data + at, *removed = strchr(added, '\t') + 1, *path = strchr(removed, '\t') + 1;
        json_t *pair =
            *added == '-' ? json_array() : json_pack("[II]", strtoll(added, NULL, 10), strtoll(removed, NULL, 10));
        json_object_set_new_nocheck(line_counts, path, pair);
    }
    return true;
}
