#include "jobs/manifest/setup_files.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/files.h"
#include "jobs/base/units.h"
#include "jobs/manifest/listing.h"
#include "jobs/sanitise/declaration.h"
#include "jobs/sanitise/decode.h"

enum { FILES_READ_MAX = 1000 };
#define FILE_BYTES_MAX (4 * MIB)

bool setup_file_exists(const struct setup_files *files, const char *path, mode_t type)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    return path_access_find(files->paths, path, &found, IGNORED_ERROR) == ACCESS_OK &&
           (found.status.st_mode & S_IFMT) == type;
}

bool setup_file_read(struct setup_files *files, const char *path, struct buffer *out, struct error *err)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (++files->read_count > FILES_READ_MAX)
        return error_invalid(err, "more than the limit of %d requirement files and workspaces", FILES_READ_MAX);
    if (path_access_find(files->paths, path, &found, err) != ACCESS_OK)
        return false;
    if (!S_ISREG(found.status.st_mode) || found.status.st_size > FILE_BYTES_MAX)
        return error_invalid(err, "%s must be a file of at most %s", path, size_text(FILE_BYTES_MAX).text);
    OWNED_FD int fd = found_path_open(&found, path, err);
    OWNED(buffer) struct buffer bytes = {0};
    if (fd < 0 || !fd_stream(fd, sink_to_buffer, &bytes, err))
        return false;
    OWNED_MEMORY char *declared = declared_encoding(&bytes);
    if (!decode_text(buffer_text(&bytes), bytes.size, declared, out, err))
        return error_wrap(err, "%s", path);
    return !memchr(buffer_text(out), 0, out->size) || error_invalid(err, "%s has NUL bytes; save it as UTF-8", path);
}

void setup_file_take(struct setup_files *files, const char *path)
{
    if (!strings_contain(&files->taken, path))
        strings_add(&files->taken, path);
}

bool setup_package_is_local(const struct setup_files *files, const char *package)
{
    if (*package == '.' || *package == '/')
        return true;
    if (strstr(package, "://"))
        return false;
    if (ends_with(package, ".whl") || ends_with(package, ".tar.gz") || ends_with(package, ".tgz"))
        return true;
    /* Some packages are named like a file, as lodash.zip is; and npm reads user/repo as a place on GitHub. */
    if (ends_with(package, ".zip") || ends_with(package, ".tar") || strstr(package, ".tar."))
        return setup_file_exists(files, package, S_IFREG);
    return *package != '@' && strchr(package, '/') && setup_file_exists(files, package, S_IFDIR);
}

void setup_note_remote(struct setup_files *files, const char *package)
{
    if (!files->first_remote)
        files->first_remote = xstrdup(package);
}

void setup_files_cleanup(struct setup_files *files)
{
    strings_cleanup(&files->taken);
    buffer_cleanup(&files->index_text);
    strings_cleanup(&files->index_files);
    free(files->first_remote);
}

char *path_in_sandbox(const char *path)
{
    OWNED_MEMORY char *place = path_leaves_folder(path) ? base_name(path) : xstrdup(path);
    return xasprintf("/workspace/%s", place + (starts_with(place, "./") ? 2 : 0));
}

char *path_beside(const char *file, const char *name)
{
    const char *slash = strrchr(file, '/');
    if (!slash || *name == '/')
        return xstrdup(name);
    OWNED_MEMORY char *folder = xstrndup(file, (size_t)(slash - file));
    OWNED_MEMORY char *last = base_name(folder);
    if (starts_with(name, "../") && *last) /* so that the file keeps its place in the sandbox */
        return path_beside(folder, name + strlen("../"));
    return xasprintf("%s/%s", folder, name);
}
