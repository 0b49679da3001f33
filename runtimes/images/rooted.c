#include "runtimes/images/rooted.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"

enum { LINKS_MAX = 40, DEPTH_MAX = 128 };

char *rooted_path(const char *root, const char *path, bool follow_last, struct error *err)
{
    OWNED(buffer) struct buffer done = {0};
    buffer_add(&done, root);
    OWNED_MEMORY char *left = xstrdup(path);
    int links = 0, depth = 0;
    for (const char *part = left; *(part += strspn(part, "/"));) {
        size_t size = strcspn(part, "/"), parent_size = done.size;
        const char *rest = part + size;
        if (size <= 2 && strspn(part, ".") == size) {
            if (size == 2 && depth > 0) {
                buffer_resize(&done, (size_t)(strrchr(done.data, '/') - done.data));
                depth--;
            }
            part = rest;
            continue;
        }
        buffer_printf(&done, "/%.*s", (int)size, part);
        if (done.size >= PATH_MAX || ++depth > DEPTH_MAX) {
            error_invalid(err, "the path is longer than %d bytes or deeper than %d folders", PATH_MAX, DEPTH_MAX);
            return NULL;
        }
        char target[PATH_MAX];
        bool last = !rest[strspn(rest, "/")];
        ssize_t target_size = last && !follow_last ? -1 : readlink(done.data, target, sizeof(target));
        if (target_size <= 0) {
            part = rest;
            continue;
        }
        if (++links > LINKS_MAX) {
            error_invalid(err, "the path leads through a loop of links");
            return NULL;
        }
        buffer_resize(&done, *target == '/' ? strlen(root) : parent_size);
        depth = *target == '/' ? 0 : depth - 1;
        char *spliced = xasprintf("%.*s%s", (int)target_size, target, rest);
        free(left);
        part = left = spliced;
    }
    return buffer_take(&done);
}

bool is_real_folder(const char *host_path)
{
    struct stat info;
    return lstat(host_path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool folder_has(const char *folder, const char *name)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    return lstat(path, &(struct stat){0}) == 0;
}

bool make_open_folder(const char *path, struct error *err)
{
    return (mkdir(path, 0755) == 0 && chmod(path, 0755) == 0) || error_errno(err, "cannot make the folder %s", path);
}

const char *const mount_points[] = {"proc", "dev", "sys", "tmp", "workspace", "home", "root", NULL};

bool rooted_make_parents(const char *host_path, struct error *err)
{
    const char *slash = strrchr(host_path, '/');
    if (!slash || slash == host_path)
        return true;
    OWNED_MEMORY char *parent = xstrndup(host_path, (size_t)(slash - host_path));
    if (is_real_folder(parent))
        return true;
    if (!rooted_make_parents(parent, err))
        return false;
    if (lstat(parent, &(struct stat){0}) == 0)
        return error_invalid(err, "a file stands where a folder above it should be");
    return make_open_folder(parent, err);
}

bool rooted_write(const char *root, const char *path, const char *text, struct error *err)
{
    OWNED_MEMORY char *file = rooted_path(root, path, false, err);
    if (!file || !rooted_make_parents(file, err) || !remove_tree(file, err) ||
        !file_write(file, text, strlen(text), 0644, err))
        return error_wrap(err, "%s", path);
    return chmod(file, 0644) == 0 || error_errno(err, "cannot write %s", file);
}
const char *const kernel_folders[] = {"proc", "dev", "sys", NULL};
