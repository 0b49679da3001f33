#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#include "jobs/packing/pack.h"
#include "runtimes/guest/guest.h"

void learn_writable(struct guest *guest, const struct buffer *fields)
{
    OWNED(strings) struct strings lines = {0};
    fields_list(fields, "writable", &lines);
    for (size_t i = guest->writable.count; i < lines.count; i++) {
        char *rest = lines.items[i];
        struct folder *folder = APPEND(guest->writable.items, guest->writable.count);
        folder->size_bytes = strtoll(rest, &rest, 10);
        folder->executable = strtol(rest, &rest, 10);
        folder->path = xstrdup(rest + 1);
    }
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
