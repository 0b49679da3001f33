/* Finds a parent for sandboxes' cgroups on cgroup v2. It tries this process's own cgroup, then a new systemd scope,
 * and as root the top of the hierarchy. What it changes in a cgroup that others use too is undone at exit. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtimes/cgroup/parent.h"
#include "runtimes/cgroup/systemd.h"

/* A cgroup that has processes cannot offer controllers to its children, so its processes move into this child. */
#define LEAF "supervisor"

enum { MOVING_ROUNDS_MAX = 100 };

static bool has_controller(const char *folder, const char *name)
{
    OWNED_MEMORY char *text = cgroup_read(folder, "cgroup.controllers");
    char *rest = text;
    for (const char *found; (found = strsep(&rest, " \n"));)
        if (same_text(found, name))
            return true;
    return false;
}

static bool can_serve(const char *folder, struct error *err)
{
    static const char *const needed[] = {"memory", "pids"};
    if (access(folder, W_OK) < 0)
        return error_errno(err, "cannot write to %s", folder);
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!has_controller(folder, needed[i]))
            return error_set(err, "%s lacks the %s controller", folder, needed[i]);
    return true;
}

static bool offer_controllers(const char *folder, struct error *err)
{
    return cgroup_write(folder, "cgroup.subtree_control", err, "+memory +pids%s",
                        has_controller(folder, "cpu") ? " +cpu" : "");
}

static bool move_members(const char *from, const char *to, struct error *err)
{
    /* One of them may fork meanwhile. */
    for (int round = 0; round < MOVING_ROUNDS_MAX; round++) {
        OWNED(strings) struct strings members = {0};
        cgroup_members(from, &members);
        if (!members.count)
            return true;
        if (strings_contain(&members, "0"))
            return error_set(err, "%s has processes from outside this container", from);
        for (size_t i = 0; i < members.count; i++)
            if (!cgroup_write(to, "cgroup.procs", err, "%s", members.items[i]) && errno != ESRCH)
                return false;
    }
    return error_set(err, "new processes keep appearing in %s", from);
}

static bool take_over(const char *folder, struct error *err)
{
    OWNED_MEMORY char *leaf = path_join(folder, LEAF);
    return make_folders(leaf, 0755, err) && move_members(folder, leaf, err) && offer_controllers(folder, err);
}

/* Each process that uses a borrowed cgroup holds a shared lock on its folder. */
static struct {
    char *folder;
    int lock_fd;
    pid_t pid;
} loan;

/* Nothing can join a cgroup that offers controllers, so the next command started in it would fail. The last user puts
 * it back as it was, unless another child, such as a dead worker's sandbox, still depends on the controllers. */
static void give_back(void)
{
    struct stat about;
    const nlink_t links_with_one_child = 3;
    if (loan.pid != getpid() || flock(loan.lock_fd, LOCK_EX | LOCK_NB) < 0 || fstat(loan.lock_fd, &about) < 0 ||
        about.st_nlink != links_with_one_child)
        return;
    OWNED_MEMORY char *leaf = path_join(loan.folder, LEAF);
    if (cgroup_write(loan.folder, "cgroup.subtree_control", IGNORED_ERROR, "-memory -pids -cpu") &&
        move_members(leaf, loan.folder, IGNORED_ERROR))
        rmdir(leaf);
}

static bool borrow(const char *folder, struct error *err)
{
    OWNED_FD int lock_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock_fd < 0 || TEMP_FAILURE_RETRY(flock(lock_fd, LOCK_SH)) < 0)
        return error_errno(err, "cannot lock %s", folder);
    if (loan.folder) /* from a search that failed */
        close(loan.lock_fd);
    else
        atexit(give_back);
    free(loan.folder);
    loan.folder = xstrdup(folder);
    loan.lock_fd = TAKE_FD(lock_fd);
    loan.pid = getpid();
    return take_over(folder, err);
}

static bool is_kernel_root(const char *folder)
{
    OWNED_MEMORY char *type = path_join(folder, "cgroup.type");
    return !file_exists(type);
}

/* Being able to write is not enough: root can write anywhere, and a user everywhere below their own systemd, which
 * takes controllers away from a unit that it did not delegate, and the limits with them. */
static bool is_delegated(const char *folder)
{
    if (same_text(folder, CGROUP_MOUNT))
        return true; /* the top of a container */
    const bool is_unit = ends_with(folder, ".service") || ends_with(folder, ".scope") || ends_with(folder, ".slice");
    if (is_unit && systemd_is_running())
        return systemd_delegates(folder);
    if (geteuid() != 0)
        return true;
    OWNED(strings) struct strings members = {0};
    OWNED_MEMORY char *leaf = path_join(folder, LEAF);
    cgroup_members(folder, &members);
    return members.count == 1 || file_exists(leaf);
}

static char *use_own(struct error *err)
{
    OWNED_MEMORY char *folder = cgroup_own_folder(CGROUP_MOUNT, "");
    if (!folder)
        folder = xstrdup(CGROUP_MOUNT);
    if (ends_with(folder, "/" LEAF))
        *strrchr(folder, '/') = '\0';
    if (!can_serve(folder, err))
        return NULL;
    if (!is_delegated(folder)) {
        error_set(err, "%s is not delegated", folder);
        return NULL;
    }
    bool (*prepare)(const char *, struct error *) = is_kernel_root(folder) ? offer_controllers : borrow;
    if (!prepare(folder, err))
        return NULL;
    return TAKE(folder);
}

/* systemd removes a scope, and all below it, when its last process ends. */
static char *use_scope(struct error *err)
{
    OWNED_MEMORY char *folder = systemd_enter_scope(err);
    return folder && can_serve(folder, err) && take_over(folder, err) ? TAKE(folder) : NULL;
}

static char *use_top(void)
{
    return can_serve(CGROUP_MOUNT, IGNORED_ERROR) && offer_controllers(CGROUP_MOUNT, IGNORED_ERROR)
               ? xstrdup(CGROUP_MOUNT)
               : NULL;
}

static const char *remedy(void)
{
    if (geteuid() == 0)
        return "use a systemd unit with Delegate=yes, or a container with a writable cgroup namespace";
    if (!systemd_is_running())
        return "run as root, or start sandbatch in a cgroup that this user owns";
    return "run `loginctl enable-linger` for this user (it needs dbus-user-session), use a systemd unit with "
           "Delegate=yes, or run as root";
}

bool cgroup_find_unified(struct cgroup_parent *out, struct error *err)
{
    struct error own, scope;
    char *folder = use_own(&own);
    if (!folder)
        folder = use_scope(&scope);
    if (!folder && geteuid() == 0)
        folder = use_top();
    if (!folder)
        return error_set(err, "%s, and %s; %s", own.message, scope.message, remedy());

    *out = (struct cgroup_parent){.version = 2, .count = 1, .folders = {folder}};
    if (!has_controller(folder, "cpu"))
        out->cpu_problem = xasprintf("%s lacks the cpu controller; delegate it too, for a user with `systemctl edit "
                                     "user@.service` and Delegate=cpu memory pids",
                                     folder);
    return true;
}
