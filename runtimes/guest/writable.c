#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "jobs/packing/pack.h"
#include "runtimes/guest/guest.h"

void learn_writable(struct guest *guest, const struct buffer *fields)
{
    OWNED(strings) struct strings lines = {0};
    OWNED(strings) struct strings renewable = {0};
    fields_list(fields, "writable", &lines);
    fields_list(fields, "renewable", &renewable);
    for (size_t i = guest->writable.count; i < lines.count; i++) {
        char *rest = lines.items[i];
        struct folder *folder = APPEND(guest->writable.items, guest->writable.count);
        folder->size_bytes = strtoll(rest, &rest, 10);
        folder->executable = strtol(rest, &rest, 10);
        folder->path = xstrdup(rest + 1);
        folder->renewable = strings_contain(&renewable, folder->path);
    }
}

bool mount_writable_folder(const struct folder *folder, const char *options)
{
    OWNED_MEMORY char *all = xasprintf("size=%" PRId64 ",mode=%s%s", folder->size_bytes,
                                       same_text(folder->path, WORKSPACE) ? "755" : "1777", options);
    return mount("tmpfs", folder->path, "tmpfs", MS_NOSUID | MS_NODEV | (folder->executable ? 0 : MS_NOEXEC), all) == 0;
}

void note_full_mounts(const struct guest *guest, struct buffer *report)
{
    for (size_t i = 0; i < guest->writable.count; i++) {
        const char *path = guest->writable.items[i].path;
        struct statvfs about;
        /* Root has one file system, and may have removed /workspace. */
        if (statvfs(guest->root ? "/" : path, &about) == 0 && about.f_blocks &&
            about.f_bavail * about.f_bsize < 16 * 1024)
            fields_add(report, "full", "%s", path);
    }
}

char *place_of(const char *path)
{
    if (path_is_within(path, PACK_ABSOLUTE_FOLDER))
        return xstrdup(strchr(path, '/') ? strchr(path, '/') : "/");
    return path_is_reserved(path) ? path_join(WORKSPACE, path) : xstrdup(path);
}
