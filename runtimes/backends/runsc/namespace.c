#include "runtimes/backends/runsc/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

#include "runtimes/backends/runsc/rootless.h"

/* Made beforehand, as the child may not allocate. */
struct plan {
    bool rootless;
    char uid_map[32], gid_map[32];
    const char *spare_proc;
    const char *meminfo;
    const struct profile *profile;
    struct strings pins;   /* one for each of its mounts */
    const char *workspace; /* in the image's root; NULL unless there are inputs to pin */
};

/* With the same ids inside as outside. */
static bool enter_user_namespace(const struct plan *plan)
{
    return unshare(CLONE_NEWUSER) == 0 && file_write_setting("/proc/self/setgroups", "deny") &&
           file_write_setting("/proc/self/uid_map", plan->uid_map) &&
           file_write_setting("/proc/self/gid_map", plan->gid_map);
}

/* The path is opened and compared, and then the descriptor is mounted, so that nothing can be swapped in between. */
static bool pin(const struct mount *input, const char *place)
{
    enum { KNOWN_FD = 0 }; /* the child's own, which is replaced before runsc starts */
    OWNED_FD int fd = open(input->source, O_PATH | O_CLOEXEC);
    struct stat about;
    if (fd < 0 || fstat(fd, &about) < 0)
        return false;
    errno = ESTALE;
    return same_inode(&about, &input->checked) && dup2(fd, KNOWN_FD) >= 0 &&
           mount("/proc/self/fd/0", place, NULL, MS_BIND, NULL) == 0;
}

static bool pin_inputs(const struct plan *plan)
{
    for (size_t i = 0; i < plan->profile->mount_count; i++)
        if (plan->profile->mounts[i].is_input && !pin(&plan->profile->mounts[i], plan->pins.items[i]))
            return false;
    /* runsc makes their mount points in the root, which other jobs share. */
    return !plan->workspace || mount("tmpfs", plan->workspace, "tmpfs", 0, "mode=755") == 0;
}

static bool enter_mount_namespace(const struct plan *plan)
{
    return (!plan->rootless || enter_user_namespace(plan)) && unshare(CLONE_NEWNS) == 0 &&
           mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) == 0;
}

static bool stay_outside(const void *context)
{
    (void)context;
    scheduling_become_batch();
    return true;
}

static bool enter(const void *context)
{
    const struct plan *plan = context;
    scheduling_become_batch();
    /* runsc mounts a new /proc in a user namespace, which Linux allows only while some /proc has nothing over it. */
    return enter_mount_namespace(plan) && mount("/proc", plan->spare_proc, NULL, MS_BIND | MS_REC, NULL) == 0 &&
           mount(plan->meminfo, MACHINE_MEMORY_PATH, NULL, MS_BIND, NULL) == 0 && pin_inputs(plan);
}

static void map_own_ids(struct plan *plan)
{
    plan->rootless = rootless_is_needed();
    snprintf(plan->uid_map, sizeof(plan->uid_map), "%u %u 1\n", geteuid(), geteuid());
    snprintf(plan->gid_map, sizeof(plan->gid_map), "%u %u 1\n", getegid(), getegid());
}

char *namespace_pin(const struct sandbox *box, size_t index)
{
    return xasprintf("%s/input-%zu", box->folder, index);
}

static bool make_mount_point(const char *path, bool is_folder, struct error *err)
{
    if (is_folder)
        return make_folders(path, 0700, err);
    return file_write(path, "", 0, 0600, err);
}

bool namespace_spawn(struct sandbox *box, const struct machine *machine, const struct confinement *confinement,
                     const struct strings *argv, const struct strings *env, struct error *err)
{
    OWNED_MEMORY char *spare_proc = path_join(box->folder, "proc");
    OWNED_MEMORY char *workspace = path_join(box->image->root, "workspace");
    OWNED(strings) struct strings pins = {0};
    bool has_inputs = false;
    for (size_t i = 0; i < box->profile->mount_count; i++) {
        const struct mount *mount = &box->profile->mounts[i];
        OWNED_MEMORY char *place = namespace_pin(box, i);
        strings_add(&pins, place);
        if (!mount->is_input)
            continue;
        has_inputs = true;
        if (!make_mount_point(place, S_ISDIR(mount->checked.st_mode), err))
            return false;
    }
    struct plan plan = {.spare_proc = spare_proc, machine->memory, box->profile, pins, has_inputs ? workspace : NULL};
    map_own_ids(&plan);
    struct process_plan runsc = {argv,  env,  .join_fds = confinement->cgroup.join_fds, confinement->cgroup.count,
                                 enter, &plan};
    if (make_folders(spare_proc, 0700, err) && sandbox_spawn(box, runsc, err))
        return true;
    if (has_inputs)
        return error_wrap(err,
                          "a mounted input was replaced, or this user may not make the mount namespace that it needs");
    runsc.prepare = stay_outside;
    return sandbox_spawn(box, runsc, err);
}

struct lone_bind {
    struct plan ids;
    const char *source, *target;
};

static bool enter_with_bind(const void *context)
{
    const struct lone_bind *bind = context;
    return enter_mount_namespace(&bind->ids) && mount(bind->source, bind->target, NULL, MS_BIND, NULL) == 0;
}

bool namespace_start_with_bind(struct process_plan plan, const char *source, const char *target, struct process *out,
                               struct error *err)
{
    struct lone_bind bind = {.source = source, .target = target};
    map_own_ids(&bind.ids);
    plan.prepare = enter_with_bind;
    plan.context = &bind;
    return process_start(&plan, out, err) || error_wrap(err, "in a mount namespace");
}
