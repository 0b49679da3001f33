#include "runtimes/images/host.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/blob.h"
#include "jobs/base/embedded.h"
#include "runtimes/images/image_store.h"
#include "runtimes/images/rooted.h"

EMBEDDED(host_files_txt)

/* Links into /usr on most hosts, and folders to bind on the others. */
static const char *const system_folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

static const struct {
    const char *path;
    const char *text;
} own_files[] = {
    {"/etc/passwd", "root:x:0:0:root:/root:/usr/sbin/nologin\n"
                    "sandbox:x:1000:1000:sandbox:/workspace:/bin/sh\n"
                    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"/etc/group", "root:x:0:\nsandbox:x:1000:\nnogroup:x:65534:\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n"},
};

static void list_sources(struct strings *paths)
{
    for (const char *line = embedded_host_files_txt; *line; line += strspn(line, "\n")) {
        OWNED_MEMORY char *pattern = xstrndup(line, strcspn(line, "\n"));
        line += strlen(pattern);
        glob_t found = {0};
        if (*pattern == '/' && glob(pattern, 0, NULL, &found) == 0)
            strings_extend(paths, (const char *const *)found.gl_pathv);
        globfree(&found);
    }
}

static void describe(struct buffer *facts, const char *path)
{
    struct stat info;
    if (lstat(path, &info) == 0)
        buffer_printf(facts, "%s %ju %jd.%ld\n", path, (uintmax_t)info.st_ino, (intmax_t)info.st_ctim.tv_sec,
                      info.st_ctim.tv_nsec);
}

/* Packages replace files by renaming, which a folder's own time shows, so no folder is walked. The boot's id is in it
 * so that a root cut short by a power failure is never used, which saves syncing a thousand small files. */
static char *current_id(const struct strings *sources)
{
    OWNED(buffer) struct buffer facts = {0};
    struct error ignored;
    file_read("/proc/sys/kernel/random/boot_id", 64, &facts, &ignored);
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        buffer_add(&facts, own_files[i].text);
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        describe(&facts, system_folders[i]);
    for (size_t i = 0; i < sources->count; i++)
        describe(&facts, sources->items[i]);
    return xasprintf(HOST_ID_PREFIX "%.16s", digest_of(facts.data, facts.size).hex);
}

static bool copy_link(const char *path, const char *to, struct error *err)
{
    char target[PATH_MAX] = {0};
    return (readlink(path, target, sizeof(target) - 1) > 0 && symlink(target, to) == 0) ||
           error_errno(err, "cannot copy the link %s", path);
}

/* Modes are set apart from making, so that the job's user can read the root whatever our umask is. */
static bool copy_file(const char *path, const char *to, struct error *err)
{
    OWNED_FD int from = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    OWNED_FD int fd = from < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) != 0)
        return error_errno(err, "cannot copy %s", path);
    return fd_stream(from, sink_to_fd, &fd, err) || error_wrap(err, "copying %s", path);
}

static bool copy_public(const char *root, const char *path, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) != 0 || !(info.st_mode & S_IROTH))
        return true;
    OWNED_MEMORY char *to = xasprintf("%s%s%s", root, path, S_ISDIR(info.st_mode) ? "/" : "");
    if (!rooted_make_parents(to, err))
        return false;
    if (S_ISLNK(info.st_mode))
        return copy_link(path, to, err);
    if (!S_ISDIR(info.st_mode))
        return !S_ISREG(info.st_mode) || copy_file(path, to, err);
    OWNED(strings) struct strings names = {0};
    if (!folder_list(path, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *child = path_join(path, names.items[i]);
        if (!copy_public(root, child, err))
            return false;
    }
    return true;
}

static bool fill_root(const char *root, const struct strings *sources, const struct strings *binds, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        const char *path = system_folders[i];
        OWNED_MEMORY char *inside = xasprintf("%s%s/", root, path);
        if (!(strings_contain(binds, path) ? rooted_make_parents(inside, err) : copy_public(root, path, err)))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        if (!rooted_write(root, own_files[i].path, own_files[i].text, err))
            return false;
    for (size_t i = 0; i < sources->count; i++)
        if (!copy_public(root, sources->items[i], err))
            return false;
    return true;
}

static bool remove_stale_roots(const struct config *config, struct error *err)
{
    OWNED_MEMORY char *roots = image_store_path(config, "roots", NULL);
    OWNED(strings) struct strings ids = {0};
    if (!folder_list(roots, &ids, err))
        return false;
    bool removed;
    for (size_t i = 0; i < ids.count; i++)
        if (starts_with(ids.items[i], HOST_ID_PREFIX) && !image_store_remove(config, ids.items[i], &removed, err))
            return false;
    return true;
}

static bool list_binds(const struct config *config, struct strings *binds, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        const char *path = system_folders[i];
        struct stat info;
        if ((i == 0 ? stat(path, &info) : lstat(path, &info)) != 0 || !S_ISDIR(info.st_mode))
            continue;
        if (starts_with(config->home, path) && config->home[strlen(path)] == '/')
            return error_invalid(err,
                                 "the host image shows %s to jobs, and the home folder %s is in it; move that "
                                 "(SANDBATCH_HOME) or use another image",
                                 path, config->home);
        strings_add(binds, path);
    }
    return true;
}

bool host_image_hold(const struct config *config, struct image *image, struct error *err)
{
    if (!list_binds(config, &image->binds, err))
        return false;
    OWNED(strings) struct strings sources = {0};
    list_sources(&sources);
    image->id = current_id(&sources);
    image->lock_fd = image_store_hold(config, image->id);
    if (image->lock_fd >= 0)
        return true;

    OWNED(draft) struct draft draft = DRAFT_NONE;
    if (draft_begin(config, &draft, err) && fill_root(draft.root, &sources, &image->binds, err))
        image->lock_fd = draft_publish(config, &draft, image->id, false, err);
    return (image->lock_fd >= 0 && remove_stale_roots(config, err)) || error_wrap(err, "making the host image");
}
