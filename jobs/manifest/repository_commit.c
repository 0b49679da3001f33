#include "jobs/manifest/repository_commit.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "jobs/base/text.h"
#include "jobs/git/commit.h"
#include "jobs/manifest/listing.h"
#include "jobs/manifest/npmrc.h"

/* What a job finds beside a repository that is /workspace itself. */
#define WORKSPACE_EXCLUDES "/in/\n/out/\n/.home/\n/.sandbatch*\n/__script__.*\n"

bool repository_add_link(struct packer *packer, const char *path, const char *target, struct error *err)
{
    if (!text_is_valid(target, strlen(target)))
        return error_invalid(err, "the link's target is not UTF-8; rename that file");
    if (!packer_has_room(packer, 1, 0, err) || !packer_reserve(packer, path, err))
        return false;
    packer->pack.file_count++;
    return tar_add_link(packer->tar, path, target, err);
}

bool repository_may_use(struct packer *packer, const char *path, const char *source)
{
    const bool reserved = path_is_within(path, "out") || starts_with(path, ".sandbatch") || same_text(path, "in") ||
                          same_text(path, ".home");
    if (reserved)
        findings_add(&packer->findings, source, "reserved", "left_out",
                     "that place in /workspace is sandbatch's own; give the repository a folder with `as`");
    return !reserved;
}

/* History. */

/* A folder that git_export wrote. */
static bool add_exported(struct packer *packer, const char *source, const char *path, struct error *err)
{
    OWNED_FD int fd = open(source, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_errno(err, "cannot read %s", source);
    if (!S_ISDIR(status.st_mode))
        return packer_has_room(packer, 1, status.st_size, err) &&
               packer_add(packer, &(struct content){.path = path, .is_code = true, .fd = fd}, err);
    OWNED(strings) struct strings names = {0};
    if (!folder_list(source, &names, err) || !packer_add_folder(packer, path, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *inner_source = path_join(source, names.items[i]);
        OWNED_MEMORY char *inner_path = path_join(path, names.items[i]);
        if (!add_exported(packer, inner_source, inner_path, err))
            return false;
    }
    return true;
}

/* Sets *copied to the path of a credential that any version of any file is a copy of. */
static bool find_copy(const struct private_files *private, const struct git *git, const char *exported,
                      const char **copied, struct error *err)
{
    OWNED(commit_files) struct commit_files files = {.fd = -1};
    if (!git_list_exported(git, exported, &files, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < files.count; i++)
        if (private_files_may_be_copy(private, files.items[i].content.size_bytes))
            files.items[kept++] = files.items[i];
    files.count = kept;
    if (!git_read_commit(git, &files, err))
        return false;
    for (size_t i = 0; !*copied && i < files.count; i++)
        *copied = private_files_copied_in(private, &files.items[i].content);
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
    }
    const char *held = found ? what : NULL;
    if (!held && private->credential_count && !find_copy(private, git, exported, &held, err))
        return false;
    return !held || error_as(err, CODE_NOT_PERMITTED,
                             "its history holds %s, and no job may read a credential or a sandbatch home; leave out "
                             "`history`, or remove that file from every commit",
                             held);
}

bool repository_add_history(struct packer *packer, struct git *git, const struct private_files *private,
                            const char *target, struct error *err)
{
    OWNED_MEMORY char *exported = git_export(git, *target ? "" : WORKSPACE_EXCLUDES, err);
    OWNED_MEMORY char *path = join_parts(target, ".git");
    return exported && check_history(private, git, exported, err) && add_exported(packer, exported, path, err);
}

/* Files. */

static bool is_private(const struct git *git, const struct private_files *private, const struct commit_file *file)
{
    OWNED_MEMORY char *in_work_tree = path_join(git->work_tree, file->path);
    for (size_t i = 0; i < private->credential_count; i++)
        if (same_text(private->credentials[i].path, in_work_tree))
            return true;
    return private_files_copied_in(private, &file->content) || private_files_is_database(basename(file->path));
}

static bool is_lfs_pointer(const struct blob *content)
{
    enum { POINTER_BYTES_MAX = 1024 };
    OWNED(buffer) struct buffer text = {0};
    return content->size_bytes < POINTER_BYTES_MAX && blob_stream(content, sink_to_buffer, &text, IGNORED_ERROR) &&
           starts_with(buffer_text(&text), "version https://git-lfs.github.com/spec/");
}

static bool add_committed_link(struct packer *packer, const struct commit_file *file, const char *path,
                               struct error *err)
{
    OWNED(buffer) struct buffer target = {0};
    if (!blob_stream_range(&file->content, 0, PATH_MAX, sink_to_buffer, &target, err))
        return false;
    if (!target.size || target.size == PATH_MAX || strlen(target.data) != target.size)
        return error_invalid(err, "the link's target is no path; remove the link");
    return repository_add_link(packer, path, target.data, err);
}

static bool add_committed(struct packer *packer, const struct commit_file *file, const char *path, bool history,
                          struct error *err)
{
    if (file->mode == GIT_MODE_SUBMODULE) {
        findings_add(&packer->findings, path, "submodule", "left_out",
                     "a commit does not hold its submodules' files, so the folder is empty");
        return packer_add_folder(packer, path, err);
    }
    if (file->mode == GIT_MODE_LINK)
        return add_committed_link(packer, file, path, err);
    if (is_lfs_pointer(&file->content))
        findings_add(&packer->findings, path, "git_lfs", "left_out",
                     "a commit holds only Git LFS's pointer to this file; pack a work tree without `ref` to get it");
    const struct content content = {
        .path = path, .is_code = true, .executable = file->mode & S_IXUSR, .blob = &file->content};
    return npmrc_pack_or_add(packer, &content, history, err);
}

bool repository_add_commit(struct packer *packer, struct git *git, const struct private_files *private, json_t *record,
                           struct error *err)
{
    const char *target = json_text_at(record, "path");
    const bool history = json_is_true(json_object_get(record, "history"));
    OWNED(commit_files) struct commit_files files = {.fd = -1};
    if (!git_list_commit(git, &files, err) || !packer_has_room(packer, (int64_t)files.count, files.size_bytes, err) ||
        !git_read_commit(git, &files, err))
        return false;
    for (size_t i = 0; i < files.count; i++) {
        const struct commit_file *file = &files.items[i];
        if (!path_is_plain(file->path) || git_path_is_internal(file->path))
            return error_invalid(err, "the commit has the path \"%.200s\", which git would not check out", file->path);
        OWNED_MEMORY char *path = join_parts(target, file->path);
        if (is_private(git, private, file))
            findings_add(&packer->findings, path, "hidden", "left_out",
                         "sandbatch's own files and credentials are never packed");
        else if (repository_may_use(packer, path, path) && !add_committed(packer, file, path, history, err))
            return error_wrap(err, "%s", file->path);
    }
    json_object_set_new(record, "commit", json_string(git->commit));
    return !history || repository_add_history(packer, git, private, target, err);
}
