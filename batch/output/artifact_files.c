#include "batch/output/artifact_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/text.h"

int subfolder_open(int parent, const char *name, struct error *err)
{
    bool exists = mkdirat(parent, name, 0777) == 0 || errno == EEXIST;
    int folder = exists ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (folder < 0 && (errno == ENOTDIR || errno == ELOOP))
        error_invalid(err, "\"%s\" is a link or a file, not a folder; remove it, or choose another folder", name);
    else if (folder < 0)
        error_errno(err, "cannot make the folder %s", name);
    return folder;
}

/* Opens the folder that is to hold `path`, making what is missing. Cuts the path up. */
static int open_parent(int top, char **path, struct error *err)
{
    OWNED_FD int folder = fcntl(top, F_DUPFD_CLOEXEC, 0);
    if (folder < 0)
        error_errno(err, "cannot open its folder");
    while (folder >= 0 && strchr(*path, '/')) {
        OWNED_FD int parent = TAKE_FD(folder);
        folder = subfolder_open(parent, strsep(path, "/"), err);
    }
    return TAKE_FD(folder);
}

/* Closes the file `partial` and renames it. A rename replaces a link, hard or symbolic, and never writes through it. */
static bool put_in_place(int *fd, int folder, const char *partial, const char *name, bool durable, struct error *err)
{
    if (durable && fsync(*fd) != 0)
        return error_errno(err, "cannot write it");
    if (close(TAKE_FD(*fd)) != 0 || renameat(folder, partial, folder, name) != 0)
        return error_errno(err, "cannot write it");
    return !durable || fsync(folder) == 0 || error_errno(err, "cannot write it");
}

bool artifact_save(struct artifact_reader reader, const struct stored_artifact *artifact, const char *at, int top,
                   bool durable, struct error *err)
{
    if (!path_is_plain(at))
        return error_set(err, "the stored path leads out of the folder");
    OWNED_MEMORY char *path = xstrdup(at);
    char *name = path;
    OWNED_FD int folder = open_parent(top, &name, err);
    if (folder < 0)
        return false;

    char partial[32] = ".sandbatch-";
    random_hex(partial + strlen(partial), 12);
    OWNED_FD int fd = openat(folder, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_errno(err, "cannot create it");
    if (reader.stream(reader.from, artifact, sink_to_fd, &fd, err) &&
        put_in_place(&fd, folder, partial, name, durable, err))
        return true;
    unlinkat(folder, partial, 0);
    return false;
}

/* True for the three escapes that folder_name writes. Any other % can stay as it is. */
static bool looks_escaped(const char *text)
{
    return strncasecmp(text, "%2F", 3) == 0 || strncasecmp(text, "%2E", 3) == 0 || starts_with(text, "%25");
}

char *folder_name(const char *name)
{
    struct buffer part = {0};
    for (const char *at = name; *at; at++)
        buffer_printf(&part, *at == '/' || (*at == '.' && at == name) || looks_escaped(at) ? "%%%02X" : "%c", *at);
    if (part.size <= NAME_MAX)
        return buffer_take(&part);
    OWNED_MEMORY char *whole = buffer_take(&part);
    int kept = (int)utf8_start(whole, 200);
    return xasprintf("%.*s-%.16s", kept, whole, digest_of(name, strlen(name)).hex);
}
