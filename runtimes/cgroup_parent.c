#include "runtimes/cgroup_parent.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "jobs/base/units.h"

#define MOUNT "/sys/fs/cgroup"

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

/* This process's cgroup in the hierarchy that has `controller`, which is "" for v2. */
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

/* Below our own cgroups, so that whatever limits this process limits its sandboxes too. */
static bool find_v1(struct cgroup_parent *parent, struct error *err)
{
    static const char *const controllers[] = {"memory", "pids", "cpu", "cpuacct"};
    parent->version = 1;
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        OWNED_MEMORY char *own = own_path(controllers[i]);
        if (!own)
            return error_set(err, "the %s controller is not mounted below " MOUNT, controllers[i]);
        OWNED_MEMORY char *folder = xasprintf(MOUNT "/%s%s", controllers[i], own);
        if (!file_exists(folder)) /* a container has its own cgroup mounted as the top */
            folder[strlen(folder) - strlen(own)] = '\0';
        if (access(folder, W_OK) < 0)
            return error_errno(err, "cannot write to %s", folder);
        parent->folders[parent->count++] = TAKE(folder);
    }
    return true;
}

static bool offer_controllers(const char *folder, struct error *err)
{
    return cgroup_write(folder, "cgroup.subtree_control", err, "+memory +pids +cpu");
}

/* On v2 a cgroup that has processes cannot offer controllers to its children, so we first move into a leaf. */
static bool take_over(const char *folder, struct error *err)
{
    OWNED_MEMORY char *members = cgroup_read(folder, "cgroup.procs");
    OWNED_MEMORY char *alone = xasprintf("%d\n", getpid());
    if (!same_text(members, alone))
        return error_set(err, "%s is shared with other processes", folder);
    OWNED_MEMORY char *leaf = path_join(folder, "supervisor");
    return make_folders(leaf, 0755, err) && cgroup_write(leaf, "cgroup.procs", err, "0") &&
           offer_controllers(folder, err);
}

static bool find_v2(struct cgroup_parent *parent, struct error *err)
{
    OWNED_MEMORY char *own = own_path("");
    OWNED_MEMORY char *folder = xasprintf(MOUNT "%s", own ? own : "");
    if (!take_over(folder, err)) {
        if (geteuid() != 0 || !offer_controllers(MOUNT, err))
            return false;
        folder[strlen(MOUNT)] = '\0';
    }
    *parent = (struct cgroup_parent){.version = 2, .count = 1, .folders = {TAKE(folder)}};
    return true;
}

int64_t cgroup_own_memory_limit(void)
{
    OWNED_MEMORY char *v1 = own_path("memory");
    OWNED_MEMORY char *v2 = v1 ? NULL : own_path("");
    const char *top = v1 ? MOUNT "/memory" : MOUNT;
    OWNED_MEMORY char *folder = xasprintf("%s%s", top, v1 ? v1 : v2 ? v2 : "");
    int64_t least_bytes = INT64_MAX;
    for (; strlen(folder) >= strlen(top); *strrchr(folder, '/') = '\0') {
        OWNED_MEMORY char *text = cgroup_read(folder, v1 ? "memory.limit_in_bytes" : "memory.max");
        int64_t bytes = strtoll(text, NULL, 10);
        least_bytes = bytes > 0 ? min64(least_bytes, bytes) : least_bytes;
    }
    return least_bytes;
}

static struct {
    struct cgroup_parent parent;
    bool found;
    struct error err;
} search;

static void search_once(void)
{
    struct statfs about;
    bool unified = statfs(MOUNT, &about) == 0 && about.f_type == CGROUP2_SUPER_MAGIC;
    search.found = (unified ? find_v2 : find_v1)(&search.parent, &search.err);
    if (!search.found)
        error_set(
            &search.err,
            "no cgroup can be made to hold the job's limits (%s); run as root, or in a systemd unit with Delegate=yes",
            search.err.message);
}

const struct cgroup_parent *cgroup_parent(struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, search_once);
    if (!search.found)
        *err = search.err;
    return search.found ? &search.parent : NULL;
}
