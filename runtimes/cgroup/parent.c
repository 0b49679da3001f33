#include "runtimes/cgroup/parent.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "jobs/base/thread.h"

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
    bool (*find)(struct cgroup_parent *, struct error *) = unified ? cgroup_find_unified : find_v1;
    if (find(&parent, err))
        return &parent;
    while (parent.count)
        free(parent.folders[--parent.count]);
    error_prefix(err, "no cgroup can be had for the job's limits");
    return NULL;
}
