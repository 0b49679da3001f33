#include "runtimes/backends/runsc/bundle.h"

#include <inttypes.h>
#include <string.h>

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

static void add_writable(json_t *mounts, const char *destination, int64_t size_bytes, const char *options)
{
    OWNED_MEMORY char *all = xasprintf("nosuid,nodev,size=%" PRId64 ",%s", size_bytes, options);
    add_mount(mounts, destination, "tmpfs", "tmpfs", all);
}

static json_t *mounts_of(const struct sandbox *box, const char *guest)
{
    const struct profile *profile = box->profile;
    json_t *mounts = json_array();
    add_mount(mounts, "/proc", "proc", "proc", "nosuid,nodev,noexec");
    for (size_t i = 0; i < box->image->binds.count; i++)
        add_mount(mounts, box->image->binds.items[i], "bind", box->image->binds.items[i], "rbind,ro,nosuid,nodev");
    add_mount(mounts, IMAGE_GUEST_PATH, "bind", guest, "bind,ro,nosuid,nodev");

    OWNED_MEMORY char *workspace = xasprintf("mode=755,uid=%d,gid=%d%s", SANDBOX_UID, SANDBOX_GID,
                                             profile->policy->executable_workspace ? "" : ",noexec");
    add_writable(mounts, "/workspace", profile->workspace_bytes, workspace);
    add_writable(mounts, "/tmp", profile->disk_bytes, "mode=1777,noexec");
    add_writable(mounts, "/dev/shm", profile->disk_bytes, "mode=1777,noexec"); /* for Python's multiprocessing */
    return mounts;
}

bool bundle_write(const struct sandbox *box, struct error *err)
{
    OWNED_MEMORY char *guest = program_helper("sandbatch-guest", err);
    if (!guest)
        return false;
    /* No seccomp section: runsc would ignore it or its errno values. No cgroup either: runsc starts in ours. */
    json_t *process = json_pack("{s{si si} s[s] s[] ss sb s{s[] s[] s[] s[] s[]}}", "user", "uid", SANDBOX_UID, "gid",
                                SANDBOX_GID, "args", IMAGE_GUEST_PATH, "env", "cwd", "/", "noNewPrivileges", true,
                                "capabilities", "bounding", "effective", "inheritable", "permitted", "ambient");
    json_t *namespaces = json_pack("[{ss} {ss} {ss} {ss} {ss}]", "type", "pid", "type", "network", "type", "ipc",
                                   "type", "uts", "type", "mount");
    OWNED(json)
    json_t *config = json_pack("{ss so s{ss sb} ss so s{so}}", "ociVersion", "1.0.2", "process", process, "root",
                               "path", box->image->root, "readonly", true, "hostname", "sandbox", "mounts",
                               mounts_of(box, guest), "linux", "namespaces", namespaces);
    if (!config)
        return error_set(err, "the path %s is not UTF-8, which runsc needs; choose another home folder",
                         box->image->root);
    OWNED_MEMORY char *text = json_compact(config);
    OWNED_MEMORY char *path = path_join(box->folder, "config.json");
    return file_write(path, text, strlen(text), 0600, err);
}
