#include "runtimes/cgroup/control_files.h"

#include <fcntl.h>
#include <string.h>

#include "jobs/base/units.h"

bool cgroup_write(const char *folder, const char *file, struct error *err, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMAT_ARGUMENTS(format);
    OWNED_MEMORY char *path = path_join(folder, file);
    OWNED_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && write_all(fd, text, strlen(text))) || error_errno(err, "cannot write %s to %s", text, path);
}

char *cgroup_read(const char *folder, const char *file)
{
    OWNED_MEMORY char *path = path_join(folder, file);
    struct buffer text = {0};
    file_read(path, 16 * MIB, &text, IGNORED_ERROR);
    return buffer_take(&text);
}

void cgroup_read_lines(const char *folder, const char *file, struct strings *out)
{
    OWNED_MEMORY char *text = cgroup_read(folder, file);
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        strings_add(out, line);
}

void cgroup_members(const char *folder, struct strings *out)
{
    cgroup_read_lines(folder, "cgroup.procs", out);
}

static char *own_path(const char *controller)
{
    OWNED_MEMORY char *lines = cgroup_read("/proc/self", "cgroup");
    OWNED_MEMORY char *wanted = xasprintf(",%s,", controller);
    char *rest = lines;
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        OWNED_MEMORY char *list = xasprintf(",%s,", names ? names : "?");
        if (line && strstr(list, wanted))
            return xstrdup(same_text(line, "/") ? "" : line);
    }
    return NULL;
}

char *cgroup_own_folder(const char *top, const char *controller)
{
    OWNED_MEMORY char *own = own_path(controller);
    if (!own)
        return NULL;
    char *folder = xasprintf("%s%s", top, own);
    /* A container may have its own cgroup mounted as the top. */
    if (starts_with(own, "/..") || !file_exists(folder))
        folder[strlen(top)] = '\0';
    return folder;
}
