#include "runtimes/cgroup/parent.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "jobs/base/thread.h"
#include "jobs/base/units.h"
#include "runtimes/cgroup/unified.h"

bool cgroup_write(const char *folder, const char *file, struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    OWNED_MEMORY char *text = xvasprintf(format, arguments);
    va_end(arguments);
    OWNED_MEMORY char *path = path_join(folder, file);
    OWNED_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && write_all(fd, text, strlen(text))) || error_errno(err, "cannot write %s to %s", text, path);
}

char *cgroup_read(const char *folder, const char *file)
{
    OWNED_MEMORY char *path = path_join(folder, file);
    struct buffer text = {0};
    struct error unused;
    file_read(path, 16 * MIB, &text, &unused);
    return buffer_take(&text);
}

void cgroup_members(const char *folder, struct strings *out)
{
    OWNED_MEMORY char *members = cgroup_read(folder, "cgroup.procs");
    char *rest = members;
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        strings_add(out, line);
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

int64_t cgroup_own_memory_limit(void)
{
    OWNED_MEMORY char *v1 = cgroup_own_folder(CGROUP_MOUNT "/memory", "memory");
    OWNED_MEMORY char *v2 = v1 ? NULL : cgroup_own_folder(CGROUP_MOUNT, "");
    int64_t least_bytes = INT64_MAX;
    for (char *folder = v1 ? v1 : v2; folder && starts_with(folder, CGROUP_MOUNT); *strrchr(folder, '/') = '\0') {
        OWNED_MEMORY char *text = cgroup_read(folder, v1 ? "memory.limit_in_bytes" : "memory.max");
        int64_t bytes = strtoll(text, NULL, 10);
        least_bytes = bytes > 0 ? min64(least_bytes, bytes) : least_bytes;
    }
    return least_bytes;
}

/* Below our own cgroups, so that whatever limits this process limits its sandboxes too. */
static bool add_v1_folder(struct cgroup_parent *parent, const char *controller, struct error *err)
{
    OWNED_MEMORY char *top = path_join(CGROUP_MOUNT, controller);
    OWNED_MEMORY char *folder = cgroup_own_folder(top, controller);
    if (!folder || !file_exists(folder))
        return error_set(err, "the %s controller is not mounted at %s", controller, top);
    if (access(folder, W_OK) < 0)
        return error_errno(err, "cannot write to %s", folder);
    parent->folders[parent->count++] = TAKE(folder);
    return true;
}

static bool find_v1(struct cgroup_parent *parent, struct error *err)
{
    const char *remedy = geteuid() == 0 ? "mount " CGROUP_MOUNT " writable, as a privileged container has it"
                                        : "run as root, start sandbatch in cgroups that this user owns, or boot with "
                                          "cgroup v2, where systemd gives every user one";
    parent->version = 1;
    if (!add_v1_folder(parent, "memory", err) || !add_v1_folder(parent, "pids", err))
        return error_set(err, "%s; %s", err->message, remedy);
    if (add_v1_folder(parent, "cpu", err) && add_v1_folder(parent, "cpuacct", err))
        return true;
    parent->count = CONTROLLER_CPU;
    parent->cpu_problem = xasprintf("%s; %s", err->message, remedy);
    return true;
}

const struct cgroup_parent *cgroup_parent(struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct cgroup_parent parent;
    LOCKED(&lock);
    if (parent.count)
        return &parent;
    struct statfs about;
    bool unified = statfs(CGROUP_MOUNT, &about) == 0 && about.f_type == CGROUP2_SUPER_MAGIC;
    if ((unified ? cgroup_find_unified : find_v1)(&parent, err))
        return &parent;
    while (parent.count)
        free(parent.folders[--parent.count]);
    error_prefix(err, "no cgroup can be had for the job's limits");
    return NULL;
}
