#include "runtimes/backends/runsc/bundle.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "jobs/base/units.h"
#include "jobs/manifest/spec.h"
#include "runtimes/backends/runsc/namespace.h"
#include "runtimes/guest/cpus.h"
#include "runtimes/sandbox/profile.h"

static void add_mount(json_t *mounts, const char *destination, const char *type, const char *source,
                      const char *options)
{
    json_t *list = json_array();
    for (const char *option = options; *option;) {
        size_t size = strcspn(option, ",");
        json_array_append_new(list, json_stringn(option, size));
        option += size + (option[size] == ',');
    }
    json_array_append_new(mounts, json_pack("{ss ss ss so}", "destination", destination, "type", type, "source", source,
                                            "options", list));
}

static char *disk_folder(const struct sandbox *box, size_t mount_index)
{
    return xasprintf("%s/disk-%zu", box->folder, mount_index);
}

/* These annotations turn the bind of an empty folder into a tmpfs whose pages are kept in a file in that folder. */
static void annotate_disk(json_t *annotations, size_t index, const char *folder, const char *options)
{
    const char *const hints[][2] = {
        {"source", folder}, {"type", "tmpfs"}, {"share", "container"}, {"options", options}};
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        OWNED_MEMORY char *name = xasprintf("dev.gvisor.spec.mount.disk%zu.%s", index, hints[i][0]);
        json_object_set_new(annotations, name, json_string(hints[i][1]));
    }
}

static bool translate_mount(const struct sandbox *box, size_t index, bool use_disk, json_t *mounts, json_t *annotations,
                            struct error *err)
{
    const struct mount *mount = &box->profile->mounts[index];
    OWNED(buffer) struct buffer options = {0};
    buffer_printf(&options, "nosuid,nodev%s", mount->executable ? "" : ",noexec");
    if (mount->source) {
        buffer_add(&options, ",rbind,ro");
        OWNED_MEMORY char *pin = namespace_pin(box, index);
        add_mount(mounts, mount->target, "bind", mount->is_input ? pin : mount->source, options.data);
        return true;
    }
    if (mount->empty) {
        add_mount(mounts, mount->target, "tmpfs", "tmpfs", "ro,nosuid,nodev,noexec,mode=755");
        return true;
    }
    buffer_printf(&options, ",size=%" PRId64, mount->size_bytes);
    const bool jobs_own = !index || same_text(mount->target, SETUP_FOLDER);
    buffer_printf(&options, jobs_own ? ",mode=755,uid=%d,gid=%d" : ",mode=1777", SANDBOX_UID, SANDBOX_GID);
    if (!mount->on_disk || !use_disk) {
        add_mount(mounts, mount->target, "tmpfs", "tmpfs", options.data);
        return true;
    }
    OWNED_MEMORY char *folder = disk_folder(box, index);
    add_mount(mounts, mount->target, "bind", folder, options.data);
    annotate_disk(annotations, index, folder, options.data);
    return make_folders(folder, 0700, err);
}

bool bundle_confirm_disk(struct sandbox *box, struct error *err)
{
    OWNED_MEMORY char *folder = disk_folder(box, 0);
    OWNED(strings) struct strings names = {0};
    struct statfs about;
    if (statfs(folder, &about) < 0)
        return errno == ENOENT || error_errno(err, "cannot look at %s", folder);
    if (!folder_list(folder, &names, err))
        return false;
    if (names.count != 1 || !starts_with(names.items[0], ".gvisor."))
        return error_set(err, "this runsc cannot hold limits.disk on disk; install a build from 2024 or later");
    if (about.f_type != TMPFS_MAGIC)
        sandbox_enforces(box, "files", "on disk");
    return true;
}

/* With `cpus`, the text of MACHINE_CPUS_PATH, the guest has to mount that: see guest/cpus.h. For that, for an
 * overlay or to protect shared jobs, it starts as gVisor's root. */
static json_t *guest_process(const char *cpus, bool overlay, bool shared)
{
#define AS_TEXT(name) , "CAP_" #name
    OWNED(strings) struct strings names = {0};
    if (overlay)
        strings_add_all(&names, "CAP_SYS_ADMIN" ROOT_CAPABILITIES(AS_TEXT));
    else if (cpus || shared)
        strings_add_all(&names, "CAP_SYS_ADMIN", "CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP");
    if (shared)
        strings_add_all(&names, "CAP_KILL", "CAP_SYS_RESOURCE");
    OWNED(json) json_t *held = json_from_strings(&names);
    json_t *args =
        cpus ? json_pack("[sss]", IMAGE_GUEST_PATH, GUEST_CPUS_ARGUMENT, cpus) : json_pack("[s]", IMAGE_GUEST_PATH);
    return json_pack("{s{si si} so s[] ss sb s{sO sO s[] sO s[]}}", "user", "uid", names.count ? 0 : SANDBOX_UID, "gid",
                     names.count ? 0 : SANDBOX_GID, "args", args, "env", "cwd", "/", "noNewPrivileges", !overlay,
                     "capabilities", "bounding", held, "effective", held, "inheritable", "permitted", held, "ambient");
}

struct bundle {
    const char *folder;
    const char *root;
    const char *erofs; /* or NULL */
    const char *cpus;  /* for guest_process; only with `erofs` */
    json_t *mounts, *annotations;
    bool overlay, shared;
};

static bool write_config(const struct bundle *bundle, struct error *err)
{
    if (bundle->erofs) {
        json_object_set_new(bundle->annotations, "dev.gvisor.spec.rootfs.type", json_string("erofs"));
        json_object_set_new(bundle->annotations, "dev.gvisor.spec.rootfs.source", json_string(bundle->erofs));
    }
    /* No seccomp section: runsc would ignore it or its errno values. No cgroup either: runsc starts in ours. */
    json_t *namespaces = json_pack("[{ss} {ss} {ss} {ss} {ss}]", "type", "pid", "type", "network", "type", "ipc",
                                   "type", "uts", "type", "mount");
    OWNED(json)
    json_t *config = json_pack("{ss so s{ss sb} ss sO sO s{so}}", "ociVersion", "1.0.2", "process",
                               guest_process(bundle->cpus, bundle->overlay, bundle->shared), "root", "path",
                               bundle->root, "readonly", true, "hostname", "sandbox", "mounts", bundle->mounts,
                               "annotations", bundle->annotations, "linux", "namespaces", namespaces);
    if (!config)
        return error_set(err, "the path %s is not UTF-8, which runsc needs; choose another home folder", bundle->root);
    OWNED_MEMORY char *path = path_join(bundle->folder, "config.json");
    return json_write_file(path, config, err);
}

bool bundle_write(const struct sandbox *box, const struct machine *machine, const char *erofs, bool use_disk,
                  struct error *err)
{
    OWNED_MEMORY char *guest = program_helper("sandbatch-guest", err);
    if (!guest)
        return false;
    OWNED(json) json_t *mounts = json_array();
    OWNED(json) json_t *annotations = json_object();
    OWNED(buffer) struct buffer cpus = {0};
    add_mount(mounts, "/proc", "proc", "proc", "nosuid,nodev,noexec");
    if (!erofs)
        add_mount(mounts, IMAGE_GUEST_PATH, "bind", guest, "bind,ro,nosuid,nodev");
    if (machine->cpus && !erofs)
        add_mount(mounts, MACHINE_CPUS_PATH, "bind", machine->cpus, "bind,ro,nosuid,nodev");
    if (machine->cpus && erofs && !file_read(machine->cpus, KIB, &cpus, err))
        return false;
    for (size_t i = 0; i < box->profile->mount_count; i++)
        if (!translate_mount(box, i, use_disk, mounts, annotations, err))
            return false;
    return write_config(&(struct bundle){box->folder, box->image->root, erofs, cpus.data, mounts, annotations,
                                         profile_has_overlay(box->profile), box->profile->group},
                        err);
}

bool bundle_write_trial(const char *folder, const char *root, const char *erofs, struct error *err)
{
    OWNED(json) json_t *mounts = json_array();
    OWNED(json) json_t *annotations = json_object();
    return write_config(&(struct bundle){folder, root, erofs, "0\n", mounts, annotations, false, false}, err);
}
