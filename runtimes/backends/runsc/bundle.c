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

static void translate_mount(json_t *mounts, const struct mount *mount, bool is_workspace)
{
    OWNED(buffer) struct buffer options = {0};
    buffer_printf(&options, "nosuid,nodev%s", mount->executable ? "" : ",noexec");
    if (mount->source)
        buffer_add(&options, ",rbind,ro");
    else if (is_workspace)
        buffer_printf(&options, ",size=%" PRId64 ",mode=755,uid=%d,gid=%d", mount->size_bytes, SANDBOX_UID,
                      SANDBOX_GID);
    else
        buffer_printf(&options, ",size=%" PRId64 ",mode=1777", mount->size_bytes);
    add_mount(mounts, mount->target, mount->source ? "bind" : "tmpfs", mount->source ? mount->source : "tmpfs",
              options.data);
}

static json_t *mounts_of(const struct sandbox *box, const char *guest)
{
    json_t *mounts = json_array();
    add_mount(mounts, "/proc", "proc", "proc", "nosuid,nodev,noexec");
    add_mount(mounts, IMAGE_GUEST_PATH, "bind", guest, "bind,ro,nosuid,nodev");
    for (size_t i = 0; i < box->profile->mount_count; i++)
        translate_mount(mounts, &box->profile->mounts[i], i == 0);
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
