#include "runtimes/backends/runsc/namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "runtimes/backends/runsc/rootless.h"

/* Made beforehand, as the child may not allocate. */
struct plan {
    bool rootless;
    const char *uid_map, *gid_map;
    const char *spare_proc;
    const char *meminfo;
};

static bool write_setting(const char *path, const char *text)
{
    OWNED_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_all(fd, text, strlen(text));
}

/* With the same ids inside as outside. */
static bool enter_user_namespace(const struct plan *plan)
{
    return unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", plan->uid_map) && write_setting("/proc/self/gid_map", plan->gid_map);
}

static bool enter(const void *context)
{
    const struct plan *plan = context;
    /* runsc mounts a new /proc in a user namespace, which Linux allows only while some /proc has nothing over it. */
    return (!plan->rootless || enter_user_namespace(plan)) && unshare(CLONE_NEWNS) == 0 &&
           mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) == 0 &&
           mount("/proc", plan->spare_proc, NULL, MS_BIND | MS_REC, NULL) == 0 &&
           mount(plan->meminfo, MACHINE_MEMORY_PATH, NULL, MS_BIND, NULL) == 0;
}

bool namespace_spawn(struct sandbox *box, const struct machine *machine, const struct strings *argv,
                     const struct strings *env, struct error *err)
{
    OWNED_MEMORY char *uid_map = xasprintf("%u %u 1\n", geteuid(), geteuid());
    OWNED_MEMORY char *gid_map = xasprintf("%u %u 1\n", getegid(), getegid());
    OWNED_MEMORY char *spare_proc = path_join(box->folder, "proc");
    const struct plan plan = {rootless_is_needed(), uid_map, gid_map, spare_proc, machine->memory};
    box->prepare = enter;
    box->prepare_context = &plan;
    bool spawned = make_folders(spare_proc, 0700, err) && sandbox_spawn(box, argv, env, err);
    box->prepare = NULL;
    box->prepare_context = NULL;
    return spawned || sandbox_spawn(box, argv, env, err);
}
