#include "runtimes/images/host_settings.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <nettle/md5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "jobs/base/units.h"
#include "runtimes/images/host_certificates.h"
#include "runtimes/images/rooted.h"

EMBEDDED(host_files_txt)

#define DPKG_STATUS "/var/lib/dpkg/status"
#define FILE_MAX_BYTES (64 * MIB)

enum { MD5_DIGITS = 2 * MD5_DIGEST_SIZE };

struct copy {
    const char *host;
    const char *root;
    struct strings never; /* patterns */
    struct error *err;
};

static void copy_cleanup(struct copy *copy)
{
    strings_cleanup(&copy->never);
}

/* Adds what follows `mark` in each line of host_files.txt that starts with it. */
static void list_exceptions(const char *mark, struct strings *patterns)
{
    OWNED_MEMORY char *text = xstrdup(embedded_host_files_txt);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (starts_with(line, mark))
            strings_add(patterns, line + strlen(mark));
}

/* Adds the matching paths, without `host`. */
static void expand(const char *host, const char *pattern, struct strings *paths)
{
    OWNED_MEMORY char *whole = xasprintf("%s%s", host, pattern);
    glob_t found = {0};
    if (glob(whole, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            strings_add(paths, found.gl_pathv[i] + strlen(host));
    globfree(&found);
}

static void list_always(const char *host, struct strings *paths)
{
    OWNED(strings) struct strings patterns = {0};
    list_exceptions("always ", &patterns);
    for (size_t i = 0; i < patterns.count; i++)
        expand(host, patterns.items[i], paths);
}

void host_settings_list_hidden(const char *host, struct strings *paths)
{
    OWNED(strings) struct strings listed = {0};
    list_exceptions("hide ", &listed);
    for (size_t i = 0; i < listed.count; i++) {
        OWNED_MEMORY char *whole = xasprintf("%s%s", host, listed.items[i]);
        OWNED_MEMORY char *real = realpath(whole, NULL);
        OWNED(strings) struct strings names = {0};
        if (!real || !starts_with(real + strnlen(real, strlen(host)), "/usr/"))
            continue;
        const bool is_empty_folder = folder_list(real, &names, IGNORED_ERROR) && !names.count;
        if (!is_empty_folder) /* each costs every sandbox a mount */
            strings_add(paths, real + strlen(host));
    }
}

/* Packages replace files by renaming, which a folder's own time shows. */
void host_settings_stamp(const char *host, struct buffer *stamp)
{
    OWNED(strings) struct strings paths = {0};
    strings_add_all(&paths, DPKG_STATUS, CERTIFICATES_FOLDER);
    list_always(host, &paths);
    buffer_add(stamp, embedded_host_files_txt);
    for (size_t i = 0; i < paths.count; i++) {
        OWNED_MEMORY char *path = xasprintf("%s%s", host, paths.items[i]);
        file_append_stamp(stamp, path);
    }
}

/* Empty if it cannot be read: a host without dpkg has only the exceptions. */
static char *read_host(const struct copy *copy, const char *path, struct buffer *text)
{
    OWNED_MEMORY char *whole = xasprintf("%s%s", copy->host, path);
    if (!file_read(whole, FILE_MAX_BYTES, text, IGNORED_ERROR))
        buffer_resize(text, 0);
    buffer_add(text, "");
    return text->data;
}

/* The type of a path that anyone may read, and that is not barred; else 0. */
static mode_t public_type(const struct copy *copy, const char *path)
{
    for (size_t i = 0; i < copy->never.count; i++)
        if (fnmatch(copy->never.items[i], path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return 0;
    OWNED_MEMORY char *whole = xasprintf("%s%s", copy->host, path);
    struct stat info;
    return lstat(whole, &info) == 0 && (info.st_mode & S_IROTH) ? info.st_mode & S_IFMT : 0;
}

static bool is_in_public_folders(const struct copy *copy, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        OWNED_MEMORY char *folder = xstrndup(path, (size_t)(slash - path));
        if (public_type(copy, folder) != S_IFDIR)
            return false;
    }
    return true;
}

static bool is_there(const struct copy *copy, const char *path)
{
    OWNED_MEMORY char *to = xasprintf("%s%s", copy->root, path);
    return lstat(to, &(struct stat){0}) == 0;
}

/* The mode is set apart from making, so that the job's user can read it whatever our umask is. */
static bool put_file(const struct copy *copy, const char *path, const struct buffer *content)
{
    OWNED_MEMORY char *from = xasprintf("%s%s", copy->host, path);
    OWNED_MEMORY char *to = xasprintf("%s%s", copy->root, path);
    struct stat info;
    const mode_t mode = stat(from, &info) == 0 && (info.st_mode & S_IXOTH) ? 0755 : 0644;
    return rooted_make_parents(to, copy->err) && file_write(to, content->data, content->size, mode, copy->err) &&
           (chmod(to, mode) == 0 || error_errno(copy->err, "cannot copy %s", path));
}

static char *link_target(const struct copy *copy, const char *path)
{
    OWNED_MEMORY char *from = xasprintf("%s%s", copy->host, path);
    char target[PATH_MAX] = {0};
    return readlink(from, target, sizeof(target) - 1) > 0 ? xstrdup(target) : NULL;
}

static bool put_link(const struct copy *copy, const char *path, const char *target)
{
    OWNED_MEMORY char *to = xasprintf("%s%s", copy->root, path);
    return !target || (rooted_make_parents(to, copy->err) &&
                       (symlink(target, to) == 0 || error_errno(copy->err, "cannot copy the link %s", path)));
}

typedef bool visit_fn(const struct copy *copy, const char *path, mode_t type);

/* Visits what is public at and below the path. */
static bool walk(const struct copy *copy, const char *path, visit_fn *visit)
{
    const mode_t type = public_type(copy, path);
    if (type != S_IFDIR)
        return !type || is_there(copy, path) || visit(copy, path, type);
    OWNED_MEMORY char *folder = xasprintf("%s%s", copy->host, path);
    OWNED(strings) struct strings names = {0};
    if (!visit(copy, path, type) || !folder_list(folder, &names, copy->err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *child = path_join(path, names.items[i]);
        if (!walk(copy, child, visit))
            return false;
    }
    return true;
}

static bool copy_as_it_is(const struct copy *copy, const char *path, mode_t type)
{
    OWNED_MEMORY char *target = type == S_IFLNK ? link_target(copy, path) : NULL;
    OWNED_MEMORY char *inside = xasprintf("%s%s/", copy->root, path);
    OWNED(buffer) struct buffer content = {0};
    return type == S_IFDIR   ? rooted_make_parents(inside, copy->err)
           : type == S_IFREG ? read_host(copy, path, &content) && put_file(copy, path, &content)
                             : put_link(copy, path, target);
}

/* The very bytes that are checked are copied. `digests` is any text that holds the package's MD5 sums. */
static bool copy_if_shipped(const struct copy *copy, const char *path, const char *digests)
{
    if (*path != '/' || !path_is_plain(path + 1) || public_type(copy, path) != S_IFREG ||
        !is_in_public_folders(copy, path) || is_there(copy, path))
        return true;
    OWNED(buffer) struct buffer content = {0};
    read_host(copy, path, &content);
    struct md5_ctx state;
    uint8_t sum[MD5_DIGEST_SIZE];
    md5_init(&state);
    md5_update(&state, content.size, (const uint8_t *)content.data);
    md5_digest(&state, sizeof(sum), sum);
    char hex[MD5_DIGITS + 1];
    for (size_t i = 0; i < sizeof(sum); i++)
        snprintf(hex + 2 * i, 3, "%02x", sum[i]);
    return !strstr(digests, hex) || put_file(copy, path, &content);
}

/* Below "Conffiles:", dpkg has a line " PATH MD5" for each. One that the package no longer ships has a word more. */
static bool copy_conffiles(const struct copy *copy)
{
    OWNED(buffer) struct buffer status = {0};
    bool listing = false;
    for (char *rest = read_host(copy, DPKG_STATUS, &status), *line; (line = strsep(&rest, "\n"));) {
        listing = *line == ' ' ? listing : same_text(line, "Conffiles:");
        char *last = listing ? strrchr(line, ' ') : NULL;
        if (!last || last == line)
            continue;
        *last = '\0';
        if (!copy_if_shipped(copy, line + 1, last + 1))
            return false;
    }
    return true;
}

/* Some packages ship a file in /usr, and have ucf copy it to /etc. Its registry has a line "PACKAGE PATH" for each. */
static bool copy_ucf_files(const struct copy *copy)
{
    OWNED(buffer) struct buffer registry = {0};
    for (char *rest = read_host(copy, "/var/lib/ucf/registry", &registry), *line; (line = strsep(&rest, "\n"));) {
        const char *path = strchr(line, '/');
        if (!path)
            continue;
        OWNED_MEMORY char *pattern = xasprintf("/var/lib/dpkg/info/%.*s[.:]*md5sums", (int)strcspn(line, " \t"), line);
        OWNED(strings) struct strings lists = {0};
        OWNED(buffer) struct buffer digests = {0};
        expand(copy->host, pattern, &lists);
        if (lists.count && !copy_if_shipped(copy, path, read_host(copy, lists.items[0], &digests)))
            return false;
    }
    return true;
}

/* A link such as conf.d/20-json.ini switches on a file that the image has. Being named after it, it tells no more. */
static bool copy_if_switch(const struct copy *copy, const char *path, mode_t type)
{
    OWNED_MEMORY char *target = type == S_IFLNK ? link_target(copy, path) : NULL;
    if (!target || !ends_with(basename(path), basename(target)) || path_is_within(path, CERTIFICATES_FOLDER))
        return true;
    OWNED_MEMORY char *from_root = xasprintf("%.*s%s", *target == '/' ? 0 : (int)(basename(path) - path), path, target);
    OWNED_MEMORY char *inside = rooted_path(copy->root, from_root, false, IGNORED_ERROR);
    bool shown = inside && (starts_with(inside + strlen(copy->root), "/usr/") || lstat(inside, &(struct stat){0}) == 0);
    return !shown || put_link(copy, path, target);
}

bool host_settings_copy(const char *host, const char *root, bool local_certificates, struct error *err)
{
    OWNED(copy) struct copy copy = {host, root, .err = err};
    list_exceptions("never ", &copy.never);
    OWNED(strings) struct strings always = {0};
    if (local_certificates)
        strings_add(&always, CERTIFICATES_FOLDER);
    else if (!host_certificates_write(host, root, err))
        return false;
    list_always(host, &always);
    for (size_t i = 0; i < always.count; i++)
        if (!walk(&copy, always.items[i], copy_as_it_is))
            return false;
    return copy_conffiles(&copy) && copy_ucf_files(&copy) && walk(&copy, "/etc", copy_if_switch);
}
