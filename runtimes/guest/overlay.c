#include "runtimes/guest/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtimes/channel/trace_marks.h"
#include "runtimes/guest/layer.h"
#include "runtimes/guest/owners.h"
#include "runtimes/guest/pod.h"
#include "runtimes/guest/privileges.h"

/* All in the workspace's tmpfs, and out of reach from the new root. */
#define SCRATCH WORKSPACE "/.layers"
#define IMAGE SCRATCH "/image"       /* the image's root, with nothing mounted on it */
#define SKELETON SCRATCH "/skeleton" /* the folders down to a workdir that the image lacks */
#define NEW_ROOT OVERLAY_ROOT

struct plan {
    bool root;
    bool makes_layer;
    char *workdir;            /* with no link in it; NULL for root, who needs no mount there */
    unsigned long flags;      /* of the overlays that can be written */
    struct strings mounts;    /* the runtime's, sorted, so that each comes after the one that holds it */
    struct strings read_only; /* those of them that are */
    struct strings kernels;   /* those of them that hold no files, such as /proc */
    struct strings host_folders, inputs;
};

static void plan_cleanup(struct plan *plan)
{
    free(plan->workdir);
    strings_cleanup(&plan->mounts);
    strings_cleanup(&plan->read_only);
    strings_cleanup(&plan->kernels);
    strings_cleanup(&plan->host_folders);
    strings_cleanup(&plan->inputs);
}

static void list_mounts(struct plan *plan)
{
    static const char *const kernels[] = {"proc", "sysfs", "devpts", "mqueue"};
    FILE *table = setmntent("/proc/self/mounts", "re");
    char line[8192];
    for (struct mntent entry; table && getmntent_r(table, &entry, line, sizeof(line));) {
        if (!strings_contain(&plan->mounts, entry.mnt_dir))
            strings_add(&plan->mounts, entry.mnt_dir);
        if (hasmntopt(&entry, MNTOPT_RO))
            strings_add(&plan->read_only, entry.mnt_dir);
        for (size_t i = 0; i < COUNT_OF(kernels); i++)
            if (same_text(entry.mnt_type, kernels[i]))
                strings_add(&plan->kernels, entry.mnt_dir);
    }
    if (table)
        endmntent(table);
    strings_sort(&plan->mounts);
}

static bool is_within_any(const char *path, const struct strings *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (path_is_within(path, folders->items[i]))
            return true;
    return false;
}

/* The caller frees the path. If it could not be made, the mount that needs it fails. */
static char *new_folder(void)
{
    static int count;
    char *path = xasprintf(SCRATCH "/%d", count++);
    mkdir(path, 0755);
    return path;
}

static bool bind_mount(const char *source, const char *target, struct error *err)
{
    return mount(source, target, NULL, MS_BIND, NULL) == 0 || error_errno(err, "cannot mount %s", source);
}

/* Shows `above` over `lower`. It takes the writes, unless the flags have MS_RDONLY. */
static bool mount_overlay(const char *lower, const char *above, const char *target, unsigned long flags,
                          struct error *err)
{
    OWNED_MEMORY char *plain_lower = new_folder(); /* the options cannot hold every name */
    OWNED_MEMORY char *work = new_folder();
    OWNED_MEMORY char *options = flags & MS_RDONLY
                                     ? xasprintf("lowerdir=%s:%s", above, plain_lower)
                                     : xasprintf("lowerdir=%s,upperdir=%s,workdir=%s", plain_lower, above, work);
    if (!bind_mount(lower, plain_lower, err))
        return false;
    return mount("overlay", target, "overlay", flags, options) == 0 ||
           error_errno(err, "this runtime cannot mount an overlay on %s", lower);
}

static bool mount_writable(const char *lower, const char *target, unsigned long flags, struct error *err)
{
    OWNED_MEMORY char *upper = new_folder();
    return mount_overlay(lower, upper, target, flags, err);
}

/* One whose changes are part of the job's layer, if it makes one. */
static bool mount_watched(const struct plan *plan, const char *lower, const char *target, struct error *err)
{
    OWNED_MEMORY char *upper = new_folder();
    if (plan->makes_layer && !layer_watch(target + strlen(NEW_ROOT), lower, upper, err))
        return false;
    return mount_overlay(lower, upper, target, plan->flags, err);
}

/* An overlay reads its layers with the rights of whoever mounted it. Through this one, root can read no file of the
 * host's that an ordinary job cannot. */
static bool mount_as_ordinary_user(const char *source, const char *target, struct error *err)
{
    OWNED_MEMORY char *lower = new_folder();
    OWNED_MEMORY char *empty = new_folder();
    OWNED_MEMORY char *options = xasprintf("lowerdir=%s:%s", lower, empty);
    if (!bind_mount(source, lower, err) || !privileges_act_as(ACT_AS_ORDINARY_USER, err))
        return false;
    if (mount("overlay", target, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) < 0)
        return error_errno(err, "this runtime cannot mount an overlay on %s", source);
    return privileges_act_as(ACT_AS_ROOT, err);
}

/* The image's own files for one of the host's folders, at a path that the options of a mount can hold. */
static char *bind_own_files(const char *host_folder, struct error *err)
{
    OWNED_MEMORY char *own = xasprintf(IMAGE OWN_FILES_FOLDER "%s", host_folder);
    OWNED_MEMORY char *bound = new_folder();
    return bind_mount(own, bound, err) ? TAKE(bound) : NULL;
}

static bool is_covered(const struct plan *plan, const char *path)
{
    OWNED_MEMORY char *own = xasprintf(IMAGE OWN_FILES_FOLDER "%s", path);
    return strings_contain(&plan->host_folders, path) && file_exists(own);
}

static bool mount_host_folder(const struct plan *plan, const char *source, const char *target, struct error *err)
{
    OWNED_MEMORY char *readable = new_folder();
    if (!mount_as_ordinary_user(source, readable, err))
        return false;
    if (!is_covered(plan, source))
        return mount_watched(plan, readable, target, err);
    OWNED_MEMORY char *own = bind_own_files(source, err);
    if (!own)
        return false;
    OWNED_MEMORY char *upper = new_folder();
    OWNED_MEMORY char *work = new_folder();
    OWNED_MEMORY char *options = xasprintf("lowerdir=%s:%s,upperdir=%s,workdir=%s", own, readable, upper, work);
    if (plan->makes_layer && !layer_watch(source, readable, upper, err))
        return false;
    return mount("overlay", target, "overlay", plan->flags, options) == 0 ||
           error_errno(err, "this runtime cannot mount an overlay on %s", source);
}

static bool make_mount_point(const char *target, bool is_folder, struct error *err)
{
    if (is_folder)
        return make_folders(target, 0755, err);
    OWNED_MEMORY char *parent = xstrndup(target, (size_t)(strrchr(target, '/') - target));
    return file_exists(target) || (make_folders(parent, 0755, err) && file_write(target, "", 0, 0644, err));
}

static bool copy_file(const char *source, const char *target, struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    return file_read(source, 1 << 20, &text, err) && file_write(target, text.data, text.size, 0644, err);
}

/* A plain folder of the workspace's tmpfs. */
static bool mount_folder(const char *target, mode_t mode, struct error *err)
{
    OWNED_MEMORY char *folder = new_folder();
    chmod(folder, mode);
    return make_folders(target, 0755, err) && bind_mount(folder, target, err);
}

/* Root gets no mount that it could write in, as that would have a size of its own. */
static bool carry_for_root(const struct plan *plan, const char *path, const char *target, mode_t mode,
                           struct error *err)
{
    const bool is_folder = S_ISDIR(mode), is_input = is_within_any(path, &plan->inputs);
    const bool is_hosts = is_input || is_within_any(path, &plan->host_folders);
    if (same_text(path, "/dev"))
        return mount_writable(path, target, 0, err);
    if (starts_with(path, "/etc/") && S_ISREG(mode)) /* Docker's hosts and resolv.conf, which root may edit */
        return copy_file(path, target, err);
    if (!strings_contain(&plan->read_only, path) && !strings_contain(&plan->kernels, path) && !S_ISCHR(mode))
        return !is_folder || !starts_with(path, "/sys/") ||
               mount_folder(target, 0755, err); /* for the cgroups' mounts */
    if (is_hosts && !is_folder && !is_input && !(mode & S_IROTH))
        return true;
    if (!make_mount_point(target, is_folder, err))
        return false;
    layer_ignore(path);
    if (!is_hosts || !is_folder)
        return bind_mount(path, target, err);
    return is_input ? mount_as_ordinary_user(path, target, err) : mount_host_folder(plan, path, target, err);
}

static bool carry(const struct plan *plan, const char *path, struct error *err)
{
    OWNED_MEMORY char *target = xasprintf(NEW_ROOT "%s", path);
    struct stat about;
    if (same_text(path, "/") || same_text(path, WORKSPACE) || stat(path, &about) < 0)
        return true;
    if (plan->root)
        return carry_for_root(plan, path, target, about.st_mode, err);
    if (!make_mount_point(target, S_ISDIR(about.st_mode), err))
        return false;
    if (is_covered(plan, path)) {
        OWNED_MEMORY char *own = bind_own_files(path, err);
        return own && mount_overlay(path, own, target, MS_RDONLY | MS_NOSUID | MS_NODEV, err);
    }
    OWNED_MEMORY char *missing = xasprintf(SKELETON "%s", path);
    if (!strings_contain(&plan->read_only, path) || !file_exists(missing))
        return bind_mount(path, target, err);
    OWNED_MEMORY char *above = new_folder();
    return bind_mount(missing, above, err) && mount_overlay(path, above, target, MS_RDONLY | MS_NOSUID, err);
}

/* The caller frees the path. Its first *existing_size bytes name what the image has of it. */
static char *resolve_links(const char *workdir, size_t *existing_size)
{
    OWNED_MEMORY char *existing = xstrdup(workdir);
    OWNED_MEMORY char *real = NULL;
    while (*existing && !(real = realpath(existing, NULL)))
        *strrchr(existing, '/') = '\0';
    *existing_size = real ? strlen(real) : 0;
    return xasprintf("%s%s", real ? real : "", workdir + strlen(existing));
}

/* A merged folder has the owner and mode of its top layer, so the skeleton's must be the image's. */
static bool make_skeleton(const char *workdir, size_t existing_size, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf(SKELETON "%s", workdir);
    if (!make_folders(workdir[existing_size] ? path : SKELETON, 0755, err))
        return false;
    char *in_image = path + strlen(SKELETON);
    for (in_image[existing_size] = '\0'; *in_image; *strrchr(in_image, '/') = '\0') {
        struct stat about;
        if (stat(in_image, &about) == 0 && chmod(path, about.st_mode & 07777) == 0)
            (void)!chown(path, about.st_uid, about.st_gid);
    }
    return true;
}

static bool check_reachable(const char *workdir, struct error *err)
{
    OWNED_MEMORY char *inside = path_join(workdir, ".");
    if (!privileges_act_as(ACT_AS_ORDINARY_USER, err))
        return false;
    OWNED_FD int fd = open(inside, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        return error_set(err, "only root may enter the workdir %s in this image; add `user: root`, or choose another",
                         workdir);
    if (fd < 0 && errno != ENOENT)
        return error_errno(err, "the workdir %s cannot be used in this image", workdir);
    return privileges_act_as(ACT_AS_MOUNTING_USER, err);
}

static bool mount_workdir(const struct plan *plan, struct error *err)
{
    OWNED_MEMORY char *target = xasprintf(NEW_ROOT "%s", plan->workdir);
    OWNED_MEMORY char *empty = new_folder();
    OWNED_MEMORY char *lower = xasprintf("%s%s", path_is_within(plan->workdir, WORKSPACE) ? IMAGE : "", plan->workdir);
    return make_folders(target, 0755, err) &&
           mount_writable(file_exists(lower) ? lower : empty, target, plan->flags, err);
}

/* Carries over the mounts that are below the workdir, or else all the others. */
static bool carry_some(const struct plan *plan, bool below_workdir, struct error *err)
{
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const char *path = plan->mounts.items[i];
        const bool is_below = path_is_within(path, plan->workdir) && !same_text(path, plan->workdir);
        if (is_below == below_workdir && !carry(plan, path, err))
            return false;
    }
    return true;
}

static bool mount_for_root(const struct plan *plan, struct error *err)
{
    /* Older C libraries look for a tmpfs at /dev/shm, and not for an overlay. */
    return mount_watched(plan, IMAGE, NEW_ROOT, err) && carry_some(plan, false, err) &&
           mount_folder(NEW_ROOT "/dev/shm", 01777, err);
}

static bool mount_for_workdir(struct plan *plan, const char *workdir, struct error *err)
{
    size_t existing_size;
    plan->workdir = resolve_links(workdir, &existing_size);
    if (same_text(plan->workdir, "/"))
        return error_set(err, "the workdir %s is the root folder in this image; add `user: root`", workdir);
    return check_reachable(plan->workdir, err) && make_skeleton(plan->workdir, existing_size, err) &&
           mount_overlay(IMAGE, SKELETON, NEW_ROOT, MS_RDONLY | MS_NOSUID, err) &&
           mount_folder(NEW_ROOT WORKSPACE, 0755, err) && carry_some(plan, false, err) && mount_workdir(plan, err) &&
           carry_some(plan, true, err);
}

/* Docker's seccomp profile has no pivot_root, and gVisor of 2022 can neither pivot nor move a mount. */
static bool enter_new_root(bool *escapable, struct error *err)
{
    if (chdir(NEW_ROOT) < 0)
        return error_errno(err, "cannot enter the new root");
    if (syscall(SYS_pivot_root, ".", ".") == 0)
        return (umount2(".", MNT_DETACH) == 0 && chdir("/") == 0) || error_errno(err, "cannot leave the old root");
    *escapable = mount(".", "/", NULL, MS_MOVE, NULL) < 0;
    return (chroot(".") == 0 && chdir("/") == 0) || error_errno(err, "cannot enter the new root");
}

bool overlay_enter(const struct guest *guest, bool *escapable, struct error *err)
{
    const char *workdir = fields_text(&guest->boot, "workdir");
    OWNED(plan) struct plan plan = {.root = guest->root, .flags = MS_NODEV};
    if (!plan.root && !workdir)
        return true;
    if (!plan.root)
        plan.flags |= MS_NOSUID | (guest->writable.items[0].executable ? 0 : MS_NOEXEC);
    plan.makes_layer = fields_text(&guest->boot, "makes_layer");
    fields_list(&guest->boot, "host_folder", &plan.host_folders);
    fields_list(&guest->boot, "identify", &plan.inputs);
    strings_add(&plan.inputs, POD_INPUTS);
    list_mounts(&plan);

    if (!privileges_act_as(plan.root ? ACT_AS_ROOT : ACT_AS_MOUNTING_USER, err) || !make_folders(NEW_ROOT, 0755, err) ||
        !make_folders(IMAGE, 0755, err) || !bind_mount("/", IMAGE, err))
        return false;
    if (!plan.root) {
        if (!mount_for_workdir(&plan, workdir, err) || !enter_new_root(escapable, err))
            return false;
        owners_give_folders(plan.workdir);
        return true;
    }
    return mount_for_root(&plan, err) && enter_new_root(escapable, err) && owners_restore(err);
}
