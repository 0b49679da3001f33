/* Finds a work tree's repository, and makes the scratch one that stands in for it. */

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/process.h"
#include "jobs/base/scratch_folder.h"
#include "jobs/git/internal.h"

enum { SMALL_BYTES_MAX = 16 << 20, LEVELS_MAX = 64 };

char *git_read_small(const char *folder, const char *name)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    OWNED(buffer) struct buffer text = {0};
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !file_read(path, SMALL_BYTES_MAX, &text, IGNORED_ERROR))
        return NULL;
    while (text.size && strchr("\r\n", text.data[text.size - 1]))
        buffer_resize(&text, text.size - 1);
    return buffer_take(&text);
}

bool git_write(const char *folder, const char *name, const char *text, struct error *err)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    OWNED_MEMORY char *parent = xstrdup(path);
    return make_folders(dirname(parent), 0700, err) && file_write(path, text, strlen(text), 0600, err);
}

char *git_plain_config(const struct git *git)
{
    return xasprintf("[core]\n\trepositoryformatversion = %d\n\tbare = false\n%s%s", git->sha256,
                     buffer_text(&git->settings), git->sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "");
}

static char *resolve(const char *folder, const char *path)
{
    OWNED_MEMORY char *full = *path == '/' ? xstrdup(path) : path_join(folder, path);
    return realpath(full, NULL);
}

static bool is_permitted(const struct git *git, const char *real)
{
    return strings_contain(&git->roots, "/") || path_is_within_any(real, &git->roots);
}

static bool check_root(const struct git *git, const char *real, struct error *err)
{
    return is_permitted(git, real) ||
           error_as(err, CODE_NOT_PERMITTED,
                    "its .git leads to %s, outside the manifest's folder; permit that with --allow-path", real);
}

/* core.excludesFile could name any file of the host, and the files that it then ignores would reveal its lines. */
static bool check_excludes_file(struct git *git, struct error *err)
{
    OWNED_MEMORY char *named = TAKE(git->excludes_file);
    if (!named || !*named)
        return true;
    const char *home = starts_with(named, "~/") ? getenv("HOME") : NULL;
    git->excludes_file = home ? resolve(home, named + strlen("~/")) : resolve(git->work_tree, named);
    return (git->excludes_file && is_permitted(git, git->excludes_file)) ||
           error_as(err, CODE_NOT_PERMITTED,
                    "its core.excludesFile, %.300s, is no file in the manifest's folder; unset it in the repository, "
                    "or permit that file with --allow-path",
                    named);
}

static bool check_below(const struct git *git, const char *path, int level, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    OWNED_MEMORY char *real = !level || S_ISLNK(status.st_mode) ? realpath(path, NULL) : NULL;
    if (real && !check_root(git, real, err))
        return false;
    if (S_ISLNK(status.st_mode) && stat(path, &status) != 0)
        return true;
    if (level > LEVELS_MAX || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return error_invalid(err, "%.300s is nothing that git would have put there; remove it", path);
    OWNED(strings) struct strings names = {0};
    if (S_ISDIR(status.st_mode) && !folder_list(path, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *child = path_join(path, names.items[i]);
        if (!check_below(git, child, level + 1, err))
            return false;
    }
    return true;
}

bool git_check_path(const struct git *git, const char *path, struct error *err)
{
    return check_below(git, path, 0, err);
}

bool git_borrow(const struct git *git, const char *folder, const char *name, struct error *err)
{
    OWNED_MEMORY char *source = path_join(folder, name);
    OWNED_MEMORY char *link = path_join(git->scratch, name);
    if (!file_exists(source))
        return true;
    if (!git_check_path(git, source, err) || !remove_tree(link, err))
        return false;
    return symlink(source, link) == 0 || error_errno(err, "cannot make %s", link);
}

static bool make_scratch(struct git *git, const char *tmp_folder, struct error *err)
{
    git->program = program_find("git");
    if (!git->program)
        return error_set(err, "working with a repository needs git; install the git package");
    if (!(git->scratch = scratch_folder_make(tmp_folder, &git->scratch_lock, err)))
        return false;
    return git_write(git->scratch, "HEAD", "ref: refs/heads/main\n", err) &&
           git_write(git->scratch, "refs/.keep", "", err) && git_write(git->scratch, "info/exclude", "", err) &&
           git_write(git->scratch, "objects/info/alternates", "", err);
}

static bool find_folders(struct git *git, struct error *err)
{
    OWNED_MEMORY char *pointer = git_read_small(git->work_tree, ".git");
    git->own_folder =
        resolve(git->work_tree, pointer && starts_with(pointer, "gitdir: ") ? pointer + strlen("gitdir: ") : ".git");
    OWNED_MEMORY char *objects = path_join(git->work_tree, "objects");
    git->bare = !pointer && !git->own_folder && file_exists(objects);
    if (git->bare)
        git->own_folder = xstrdup(git->work_tree);
    OWNED_MEMORY char *head = git->own_folder ? git_read_small(git->own_folder, "HEAD") : NULL;
    OWNED_MEMORY char *common = head ? git_read_small(git->own_folder, "commondir") : NULL;
    git->common_folder = head ? resolve(git->own_folder, common ? common : ".") : NULL;
    return git->common_folder ||
           error_invalid(err,
                         "it is not the top of a git work tree, or a bare repository; name the folder that holds .git");
}

static bool is_off(const char *value)
{
    return !strcasecmp(value, "false") || !strcasecmp(value, "no") || !strcasecmp(value, "off") ||
           same_text(value, "0");
}

/* `config --file` only parses. Sets *named to the work tree that a submodule's repository names. */
static bool read_settings(struct git *git, char **named, struct error *err)
{
    OWNED_MEMORY char *path = path_join(git->common_folder, "config");
    OWNED_MEMORY char *text = git_read_small(git->common_folder, "config");
    OWNED(buffer) struct buffer list = {0};
    if (text &&
        !git_run(git, NULL, GIT_ARGUMENTS("config", "--file", path, "--no-includes", "--list", "-z"), NULL, &list, err))
        return false;
    for (char *next = list.data; next && next < list.data + list.size;) {
        char *value = next;
        next += strlen(next) + 1;
        const char *key = strsep(&value, "\n");
        if (!value)
            continue;
        bool carried = same_text(key, "core.filemode") || same_text(key, "core.autocrlf") ||
                       same_text(key, "core.eol") || same_text(key, "core.symlinks");
        if (carried && !value[strspn(value, "abcdefghijklmnopqrstuvwxyz01")])
            buffer_printf(&git->settings, "\t%s = %s\n", key + strlen("core."), value);
        if (same_text(key, "core.filemode"))
            git->ignores_modes = is_off(value);
        if (same_text(key, "core.excludesfile") && !git->excludes_file)
            git->excludes_file = xstrdup(value);
        if (same_text(key, "core.worktree") && !*named)
            *named = resolve(git->common_folder, value);
        git->sha256 |= same_text(key, "extensions.objectformat") && same_text(value, "sha256");
        git->reftable |= same_text(key, "extensions.refstorage") && same_text(value, "reftable");
    }
    return true;
}

/* `git worktree add` records the work tree's path in the main repository, where a manifest's author cannot write. That
 * author could fake a worktrees/ in a plain folder, so the main repository must have a HEAD and objects. */
static bool is_linked_work_tree(const struct git *git)
{
    OWNED_MEMORY char *back = git_read_small(git->own_folder, "gitdir");
    OWNED_MEMORY char *named = back ? resolve(git->own_folder, back) : NULL;
    OWNED_MEMORY char *pointer = path_join(git->work_tree, ".git");
    OWNED_MEMORY char *list = path_join(git->common_folder, "worktrees/");
    OWNED_MEMORY char *head = path_join(git->common_folder, "HEAD");
    OWNED_MEMORY char *objects = path_join(git->common_folder, "objects");
    return same_text(named, pointer) && starts_with(git->own_folder, list) && file_exists(head) && file_exists(objects);
}

static bool borrow_index(const struct git *git, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!folder_list(git->own_folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if ((same_text(names.items[i], "index") || starts_with(names.items[i], "sharedindex.")) &&
            !git_borrow(git, git->own_folder, names.items[i], err))
            return false;
    return true;
}

static bool borrow_objects(const struct git *git, struct error *err)
{
    OWNED_MEMORY char *config = git_plain_config(git);
    OWNED_MEMORY char *objects = xasprintf("%s/objects\n", git->common_folder);
    if (strchr(git->common_folder, '\n'))
        return error_invalid(err, "its path holds a line end; rename the folder");
    return git_write(git->scratch, "config", config, err) &&
           git_write(git->scratch, "objects/info/alternates", objects, err);
}

bool git_open(struct git *git, const char *work_tree, const struct strings *roots, const char *tmp_folder,
              struct error *err)
{
    *git = (struct git){.work_tree = xstrdup(work_tree), .reads_user_settings = true, .scratch_lock = -1};
    strings_add(&git->roots, work_tree);
    strings_extend(&git->roots, (const char *const *)roots->items);
    OWNED_MEMORY char *named = NULL;
    if (!find_folders(git, err) || !make_scratch(git, tmp_folder, err) || !read_settings(git, &named, err))
        return false;
    if (same_text(named, work_tree) || is_linked_work_tree(git))
        strings_add(&git->roots, git->common_folder);
    if (!check_root(git, git->own_folder, err) || !check_root(git, git->common_folder, err) ||
        !check_excludes_file(git, err))
        return false;
    return borrow_objects(git, err) && git_borrow(git, git->common_folder, "info/exclude", err) &&
           borrow_index(git, err);
}

bool git_open_objects(struct git *git, const char *folder, const char *tmp_folder, struct error *err)
{
    *git = (struct git){.work_tree = xstrdup(folder), .scratch_lock = -1};
    OWNED_MEMORY char *named = NULL;
    if (!find_folders(git, err) || !make_scratch(git, tmp_folder, err) || !read_settings(git, &named, err))
        return false;
    free(TAKE(git->excludes_file));
    buffer_consume(&git->settings, git->settings.size);
    buffer_add(&git->settings, "\tprotectHFS = true\n");
    free(git->work_tree);
    git->work_tree = path_join(git->scratch, "empty");
    return make_folders(git->work_tree, 0700, err) && borrow_objects(git, err);
}

bool git_open_empty(struct git *git, bool sha256, const char *tmp_folder, struct error *err)
{
    *git = (struct git){.sha256 = sha256, .scratch_lock = -1};
    buffer_add(&git->settings, "\tprotectNTFS = false\n"); /* which refuses names that are fine on Linux */
    if (!make_scratch(git, tmp_folder, err))
        return false;
    git->work_tree = path_join(git->scratch, "empty");
    OWNED_MEMORY char *config = git_plain_config(git);
    return git_write(git->scratch, "config", config, err) && make_folders(git->work_tree, 0700, err);
}

bool git_is_sha256(const char *object_id)
{
    return object_id && strlen(object_id) == 64;
}

bool git_path_is_internal(const char *path)
{
    OWNED_MEMORY char *slashed = xasprintf("/%s/", path);
    return strcasestr(slashed, "/.git/");
}

void git_cleanup(struct git *git)
{
    if (git->scratch) {
        remove_tree(git->scratch, IGNORED_ERROR); /* what is left goes when the next scratch folder is made */
        fd_cleanup(&git->scratch_lock);
    }
    free(git->work_tree);
    free(git->own_folder);
    free(git->common_folder);
    free(git->excludes_file);
    free(git->commit);
    free(git->branch);
    strings_cleanup(&git->env);
    free(git->program);
    free(git->scratch);
    strings_cleanup(&git->roots);
    buffer_cleanup(&git->settings);
    buffer_cleanup(&git->entries);
    buffer_cleanup(&git->sparse);
}
