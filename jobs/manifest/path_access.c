#include "jobs/manifest/path_access.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <utf8proc.h>

#include "jobs/base/files.h"
#include "jobs/base/text.h"

struct fd_path {
    char text[32];
};

static struct fd_path fd_path(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

static bool add_root(struct path_access *paths, const char *path, const char *what, struct error *err)
{
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (real)
        strings_add(&paths->roots, real);
    else
        error_format(err, ERROR_INVALID, errno, "%s %s", what, path);
    return real != NULL;
}

bool path_access_init(struct path_access *paths, const char *home, const char *folder, const struct strings *allowed,
                      struct error *err)
{
    *paths = (struct path_access){.home = home, .private = private_files_load(home)};
    if (folder && !add_root(paths, folder, "cannot use the folder", err))
        return false;
    paths->folder = folder ? xstrdup(paths->roots.items[0]) : NULL;
    for (size_t i = 0; i < allowed->count; i++)
        if (!add_root(paths, allowed->items[i], "cannot use the path", err))
            return false;
    return true;
}

bool path_access_is_sent(const struct path_access *paths)
{
    return paths->sent && !paths->sent->recording;
}

bool path_access_init_named(struct path_access *paths, const struct path_access *manifest_paths, const char *file,
                            struct error *err)
{
    OWNED(strings) struct strings allowed = {0};
    strings_add(&allowed, file);
    if (path_access_is_sent(manifest_paths))
        *paths = (struct path_access){.remote = true};
    else if (!path_access_init(paths, manifest_paths->home, NULL, &allowed, err))
        return false;
    paths->credentials = manifest_paths->credentials;
    paths->sent = manifest_paths->sent;
    paths->entry = paths->sent ? sent_entry(paths->sent, manifest_paths->entry, "named", file) : NULL;
    return true;
}

void path_access_cleanup(struct path_access *paths)
{
    private_files_free(paths->private);
    free(paths->folder);
    strings_cleanup(&paths->roots);
}

char *file_identity(const struct stat *status)
{
    return xasprintf("%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
}

/* What follows `root` in `path`: empty, or starting with a slash. NULL when the path is not below it. */
static const char *below(const char *path, const char *root)
{
    size_t size = same_text(root, "/") ? 0 : strlen(root);
    return strncmp(path, root, size) == 0 && (!path[size] || path[size] == '/') ? path + size : NULL;
}

/* By its spelling alone, so that no answer depends on what the host has. */
static bool stays_in_upload(const struct path_access *paths, const char *path, struct error *err)
{
    return (paths->folder && !path_leaves_folder(path)) ||
           error_as(err, CODE_NOT_PERMITTED,
                    "\"%.500s\" would be a path on the server; send a tar with job.yaml and its files, and name them "
                    "without .. or a leading /, or give the content as `text`",
                    path);
}

/* An upload lies in sandbatch's own folder. */
static enum access_result judge_uploaded(const struct path_access *paths, const char *path, const char *real,
                                         struct error *err)
{
    const char *rest = paths->folder ? below(real, paths->folder) : NULL;
    if (rest && !strstr(rest, "/."))
        return ACCESS_OK;
    error_as(err, CODE_NOT_PERMITTED, "\"%s\" is %s", path,
             rest ? "a hidden file or folder, or in one; rename it" : "not in the upload");
    return rest ? ACCESS_HIDDEN : ACCESS_REFUSED;
}

static enum access_result judge(const struct path_access *paths, const char *path, const char *real, struct error *err)
{
    if (paths->remote)
        return judge_uploaded(paths, path, real, err);
    if (below(real, paths->home)) {
        error_as(err, CODE_NOT_PERMITTED,
                 "\"%s\" is in sandbatch's own folder, which no job may read; keep job files elsewhere", path);
        return ACCESS_PRIVATE;
    }
    bool hidden = false;
    for (size_t i = 0; i < paths->roots.count; i++) {
        const char *rest = below(real, paths->roots.items[i]);
        if (rest && !strstr(rest, "/."))
            return ACCESS_OK;
        hidden = hidden || rest;
    }
    if (hidden)
        error_as(err, CODE_NOT_PERMITTED,
                 "\"%s\" is or leads to a hidden file or folder; permit it by name with --allow-path", path);
    else if (paths->folder)
        error_as(err, CODE_NOT_PERMITTED,
                 "\"%s\" leads outside the manifest's folder; move it there, or permit it with --allow-path", path);
    else
        error_as(err, CODE_NOT_PERMITTED,
                 "\"%s\" cannot be read, as this manifest has no folder of its own; permit it with "
                 "--allow-path, or give the content as `text`",
                 path);
    return hidden ? ACCESS_HIDDEN : ACCESS_REFUSED;
}

/* macOS stores an accent apart from its letter, and keyboards type them as one. */
static bool differs_in_accents_only(const char *a, const char *b)
{
    OWNED_MEMORY char *composed_a = (char *)utf8proc_NFC((const uint8_t *)a);
    OWNED_MEMORY char *composed_b = (char *)utf8proc_NFC((const uint8_t *)b);
    return composed_a && same_text(composed_a, composed_b);
}

static char *missing_hint(const char *path, const char *folder, const char *name)
{
    if (starts_with(path, "http://") || starts_with(path, "https://"))
        return xstrdup("; to download it, list it under inputs as {url: \"...\"}");
    if (strchr(path, '\\'))
        return xstrdup("; separate folders with /, not \\");
    if (path[0] == '~' || strchr(path, '$'))
        return xstrdup("; ~ and variables are not expanded in a manifest");
    OWNED(strings) struct strings names = {0};
    struct suggestion suggestion = {.word = name};
    folder_list(folder, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++) {
        if (differs_in_accents_only(name, names.items[i]))
            return xstrdup("; a name there looks the same but stores its accents differently, so rename the file or "
                           "match it with a glob");
        if (names.items[i][0] != '.')
            suggestion_offer(&suggestion, names.items[i]);
    }
    return suggestion.best ? xasprintf("; did you mean \"%s\"?", suggestion.best) : xstrdup("");
}

/* The nearest folder that exists is judged first, so that an error tells nothing about what may not be read. */
static enum access_result explain_failure(const struct path_access *paths, const char *path, const char *full,
                                          struct error *err)
{
    int cause = errno;
    OWNED_MEMORY char *walked = xasprintf("%s%s", full[0] == '/' ? "/" : "./", full);
    OWNED_MEMORY char *folder = NULL;
    const char *name = path;
    for (char *slash; !folder && (slash = strrchr(walked, '/'));) {
        *slash = '\0';
        name = slash + 1;
        folder = realpath(*walked ? walked : "/", NULL);
    }
    OWNED_MEMORY char *real = path_join(folder ? folder : "/", name);
    enum access_result result = judge(paths, path, real, err);
    if (result != ACCESS_OK)
        return result;

    struct stat status;
    if (cause != ENOENT) {
        error_format(err, ERROR_INVALID, cause, "cannot open \"%.500s\"", path);
    } else if (lstat(real, &status) == 0) {
        error_invalid(err, "\"%s\" is a link that leads nowhere", path);
    } else {
        OWNED_MEMORY char *hint = missing_hint(path, folder ? folder : "/", name);
        error_invalid(err, "\"%s\" does not exist%s%s%s", path, path[0] != '/' && paths->folder ? " in " : "",
                      paths->remote                     ? "the upload"
                      : path[0] != '/' && paths->folder ? paths->folder
                                                        : "",
                      hint);
    }
    return ACCESS_MISSING;
}

/* /proc and /sys show the host, and our own environment, as regular files. */
static bool is_ordinary(int fd, const struct stat *status)
{
    struct statfs system;
    return (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)) && fstatfs(fd, &system) == 0 &&
           system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC;
}

static bool is_credential(const struct path_access *paths, const struct stat *status)
{
    struct stat other;
    for (size_t i = 0; paths->credentials && i < paths->credentials->count; i++)
        if (stat(paths->credentials->items[i], &other) == 0 && same_inode(&other, status))
            return true;
    return false;
}

char *found_path_real(const struct found_path *found, struct error *err)
{
    char real[PATH_MAX] = "";
    if (readlink(fd_path(found->fd).text, real, sizeof(real) - 1) >= 0)
        return xstrdup(real);
    error_errno(err, "cannot tell where a path leads (is /proc mounted?)");
    return NULL;
}

/* `found` has only its descriptor. */
static enum access_result admit(const struct path_access *paths, const char *path, struct found_path *found,
                                bool takes_hidden, struct error *err)
{
    OWNED_MEMORY char *real = found_path_real(found, err);
    if (!real || (fstat(found->fd, &found->status) != 0 && !error_errno(err, "cannot examine \"%s\"", path)))
        return ACCESS_REFUSED;
    enum access_result result = judge(paths, *path ? path : ".", real, err);
    if (result != ACCESS_OK && !(takes_hidden && result == ACCESS_HIDDEN))
        return result;
    if (!S_ISLNK(found->status.st_mode) && !is_ordinary(found->fd, &found->status)) {
        error_invalid(err,
                      "\"%s\" is a pipe, socket, device or kernel file; only regular files and folders can be "
                      "packed",
                      path);
        return ACCESS_REFUSED;
    }
    /* An upload holds only what its sender already has. */
    if (paths->private && !paths->remote && !private_files_check(paths->private, path, real, &found->status, err))
        return ACCESS_PRIVATE;
    if (is_credential(paths, &found->status)) {
        error_as(err, CODE_NOT_PERMITTED,
                 "\"%s\" holds a service's credential, which no job may read; use `services` instead", path);
        return ACCESS_PRIVATE;
    }
    return result;
}

static enum access_result find(const struct path_access *paths, const char *path, struct found_path *out,
                               struct error *err)
{
    if (paths->remote && !stays_in_upload(paths, path, err))
        return ACCESS_REFUSED;
    OWNED_MEMORY char *full =
        path[0] == '/' || !paths->folder ? xstrdup(*path ? path : ".") : path_join(paths->folder, path);
    OWNED(found_path) struct found_path found = {.fd = open(full, O_PATH | O_CLOEXEC)};
    enum access_result result =
        found.fd < 0 ? explain_failure(paths, path, full, err) : admit(paths, path, &found, false, err);
    if (result == ACCESS_OK)
        *out = (struct found_path){.fd = TAKE_FD(found.fd), .status = found.status};
    return result;
}

static enum access_result find_below(const struct path_access *paths, const struct found_path *folder, const char *path,
                                     struct found_path *out, struct error *err)
{
    OWNED_MEMORY char *copy = xstrdup(path);
    out->fd = -1;
    for (char *rest = copy; rest;) {
        OWNED_FD int parent = out->fd;
        out->fd = openat(parent < 0 ? folder->fd : parent, strsep(&rest, "/"), O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (out->fd < 0) {
            bool missing = errno == ENOENT || errno == ENOTDIR;
            error_format(err, ERROR_INVALID, errno, "cannot open it");
            return missing ? ACCESS_MISSING : ACCESS_REFUSED;
        }
    }
    return admit(paths, path, out, true, err);
}

static enum access_result replay(const struct path_access *paths, json_t *entry, const char *path,
                                 struct found_path *out, struct error *err)
{
    const json_t *refusal = json_object_get(entry, "refusal");
    const char *stopped = json_text_at(json_object_get(paths->entry, "failure"), "message");
    *out = (struct found_path){.fd = -1, .status = sent_status(entry), .sent = paths->sent, .entry = entry};
    if (!entry) {
        error_invalid(err, "\"%.500s\" was not sent%s%s", path, stopped ? ": " : "", stopped ? stopped : "");
        return ACCESS_REFUSED;
    }
    const mode_t mode = out->status.st_mode;
    if (!refusal && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)))
        return ACCESS_OK;
    if (!refusal) {
        error_invalid(err, "\"%.500s\" was sent as neither a file, a folder nor a link", path);
        return ACCESS_REFUSED;
    }
    sent_error(refusal, err);
    const int64_t result = json_integer_at(refusal, "result", ACCESS_REFUSED);
    return result > ACCESS_OK && result < ACCESS_REFUSED ? (enum access_result)result : ACCESS_REFUSED;
}

/* Gives `result` back. `found` is NULL if nothing was. */
static enum access_result record(struct sent_files *sent, json_t *entry, enum access_result result,
                                 struct found_path *found, const struct error *err)
{
    if (result != ACCESS_OK)
        message_set(
            entry, "refusal",
            json_pack("{si ss so}", "result", result, "code", error_name(err), "message", message_text(err->message)));
    if (found) {
        sent_record_status(sent, entry, &found->status);
        found->sent = sent;
        found->entry = entry;
    }
    return result;
}

/* It comes after recording and replaying, because the same file is read for the cases themselves. */
static enum access_result unless_withheld(const struct path_access *paths, const char *path, enum access_result result,
                                          struct found_path *found, struct error *err)
{
    OWNED_MEMORY char *identity = paths->withheld && result == ACCESS_OK ? file_identity(&found->status) : NULL;
    if (!identity || !json_object_get(paths->withheld, identity))
        return result;
    found_path_cleanup(found);
    error_invalid(err, "\"%s\" holds the expected output of `cases`, which the job may not read", path);
    return ACCESS_PRIVATE;
}

static enum access_result find_or_replay(const struct path_access *paths, const char *path, struct found_path *out,
                                         struct error *err)
{
    if (!paths->sent)
        return find(paths, path, out, err);
    json_t *entry = sent_entry(paths->sent, paths->entry, "paths", path);
    if (!paths->sent->recording)
        return replay(paths, entry, path, out, err);
    const enum access_result result = find(paths, path, out, err);
    return record(paths->sent, entry, result, result == ACCESS_OK ? out : NULL, err);
}

static enum access_result find_below_or_replay(const struct path_access *paths, const struct found_path *folder,
                                               const char *path, struct found_path *out, struct error *err)
{
    if (!folder->sent)
        return find_below(paths, folder, path, out, err);
    json_t *entry = sent_entry(folder->sent, folder->entry, "paths", path);
    if (!folder->sent->recording)
        return replay(paths, entry, path, out, err);
    const enum access_result result = find_below(paths, folder, path, out, err);
    return record(folder->sent, entry, result, out->fd >= 0 ? out : NULL, err);
}

enum access_result path_access_find(const struct path_access *paths, const char *path, struct found_path *out,
                                    struct error *err)
{
    return unless_withheld(paths, path, find_or_replay(paths, path, out, err), out, err);
}

enum access_result path_access_find_below(const struct path_access *paths, const struct found_path *folder,
                                          const char *path, struct found_path *out, struct error *err)
{
    return unless_withheld(paths, path, find_below_or_replay(paths, folder, path, out, err), out, err);
}

static bool was_sent(const struct found_path *found)
{
    return found->sent && !found->sent->recording;
}

void path_access_withhold(const struct path_access *paths, const char *path, json_t *withheld)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (path_access_find(paths, path, &found, IGNORED_ERROR) != ACCESS_OK || !S_ISREG(found.status.st_mode))
        return;
    OWNED_MEMORY char *identity = file_identity(&found.status);
    OWNED_MEMORY char *real = found_path_real(&found, IGNORED_ERROR);
    json_object_set_new_nocheck(withheld, identity, json_string_nocheck(real ? real : ""));
}

bool path_access_check_whole(const struct path_access *paths, const char *real, struct error *err)
{
    const char *identity;
    json_t *file;
    json_object_foreach ((json_t *)paths->withheld, identity, file) {
        if (below(json_string_value(file), real))
            return error_invalid(err, "it would show the job %s, which holds the expected output of `cases`; move that",
                                 json_string_value(file));
    }
    return true;
}

int found_path_open(const struct found_path *found, const char *path, struct error *err)
{
    if (!S_ISREG(found->status.st_mode)) {
        error_invalid(err, "\"%s\" is a folder, and a file is needed here", path);
        return -1;
    }
    if (was_sent(found))
        return sent_open(found->sent, found->entry, err);
    OWNED_FD int fd = open(fd_path(found->fd).text, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        error_format(err, ERROR_INVALID, errno, "cannot read \"%s\"", path);
    else if (!found->sent || sent_record_file(found->sent, found->entry, path, fd, err))
        return TAKE_FD(fd);
    sent_record_failure(found->entry, err);
    return -1;
}

bool found_path_list(const struct found_path *found, const char *path, struct strings *out, struct error *err)
{
    if (was_sent(found)) {
        json_to_strings(json_object_get(found->entry, "names"), out);
        for (size_t i = 0; i < out->count; i++)
            if (!path_is_plain(out->items[i]) || strchr(out->items[i], '/'))
                return error_invalid(err, "\"%.500s\" was sent with a name that no folder could hold", path);
        return sent_member(found->entry, "names", err) != NULL;
    }
    if (!folder_list(fd_path(found->fd).text, out, err)) {
        error_format(err, ERROR_INVALID, errno, "cannot list \"%s\"", path);
        return sent_record_failure(found->entry, err);
    }
    if (found->sent)
        message_set(found->entry, "names", message_texts(out));
    return true;
}

char *found_path_link(const struct found_path *found)
{
    char target[PATH_MAX] = "";
    const char *sent = json_text_at(found->entry, "link");
    if (was_sent(found))
        return xstrndup(sent ? sent : "", sent ? strnlen(sent, sizeof(target) - 1) : 0);
    if (readlinkat(found->fd, "", target, sizeof(target) - 1) > 0 && found->sent)
        message_set(found->entry, "link", message_text(target));
    return xstrdup(target);
}

void found_path_cleanup(struct found_path *found)
{
    fd_cleanup(&found->fd);
}
