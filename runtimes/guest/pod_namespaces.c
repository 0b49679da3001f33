#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/base/capabilities.h"
#include "runtimes/guest/pod.h"

/* With the same ids inside as outside. */
static bool enter_user_namespace(void)
{
    OWNED_MEMORY char *users = xasprintf("%u %u 1\n", getuid(), getuid());
    OWNED_MEMORY char *groups = xasprintf("%u %u 1\n", getgid(), getgid());
    /* A process that is not dumpable may not open its own maps. gVisor has no setgroups file. */
    bool entered = prctl(PR_SET_DUMPABLE, 1) == 0 && unshare(CLONE_NEWUSER) == 0 &&
                   (file_write_setting("/proc/self/setgroups", "deny") || errno == ENOENT || errno == EACCES) &&
                   file_write_setting("/proc/self/uid_map", users) && file_write_setting("/proc/self/gid_map", groups);
    return prctl(PR_SET_DUMPABLE, 0) == 0 && entered;
}

/* There is no way back out of one, and AppArmor may grant it without its capabilities, so a child tries first. */
static bool user_namespace_works(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(enter_user_namespace() && unshare(CLONE_NEWUTS) == 0 ? 0 : 1);
    int status = 1;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

static bool bind_input(const char *source, const char *target)
{
    struct stat about;
    if (stat(source, &about) < 0 ||
        !(S_ISDIR(about.st_mode) ? mkdir(target, 0755) == 0 : file_write(target, "", 0, 0644, IGNORED_ERROR)))
        return false;
    return mount(source, target, NULL, MS_BIND | MS_REC, NULL) == 0 || (remove(target), false);
}

static bool place_inputs(const struct strings *inputs, bool may_mount, struct error *err)
{
    for (size_t i = 0; i < inputs->count; i++) {
        const char *target = strchr(inputs->items[i], ' ') + 1;
        OWNED_MEMORY char *source = xstrndup(inputs->items[i], strcspn(inputs->items[i], " "));
        OWNED_MEMORY char *parent = xstrndup(target, (size_t)(strrchr(target, '/') - target));
        if (!make_folders(parent, 0755, err))
            return false;
        if (!(may_mount && bind_input(source, target)) && symlink(source, target) < 0)
            return error_errno(err, "cannot show a mount at %s", target);
    }
    return true;
}

static bool raise_loopback(void)
{
    struct ifreq device = {.ifr_name = "lo"};
    OWNED_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCGIFFLAGS, &device) < 0)
        return false;
    if (device.ifr_flags & IFF_UP)
        return true;
    device.ifr_flags |= IFF_UP;
    return ioctl(fd, SIOCSIFFLAGS, &device) == 0;
}

bool namespaces_enter(const struct pod_request *request, struct own_namespaces *out, struct error *err)
{
    const bool privileged = getuid() == 0;
    *out = (struct own_namespaces){.user = !privileged && user_namespace_works()};
    if (!privileged && !out->user)
        return place_inputs(&request->inputs, false, err);
    if (!privileged && !enter_user_namespace())
        return error_errno(err, "cannot enter a user namespace");
    bool may_mount = privileged || unshare(CLONE_NEWNS) == 0;
    /* A mount that fails leaves the pod's own in place, and the caller looks at what there is. */
    for (size_t i = 0; may_mount && i < request->writable->count; i++)
        mount_writable_folder(&request->writable->items[i], "");
    if (!place_inputs(&request->inputs, may_mount, err))
        return false;
    out->network = unshare(CLONE_NEWNET) == 0;
    if (out->network && request->ip_sockets && !raise_loopback())
        return error_errno(err, "cannot bring up the loopback interface");
    return privileged || (capabilities_drop_bounding_set() && capabilities_drop_held()) ||
           error_errno(err, "cannot drop the user namespace's capabilities");
}
