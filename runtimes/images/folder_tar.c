#include "runtimes/images/folder_tar.h"

#include <unistd.h>

#include "jobs/base/exact_tar.h"
#include "runtimes/images/image.h"
#include "runtimes/images/rooted.h"

static enum tar_choice choose(const void *as_root, const char *path, struct archive_entry *entry)
{
    (void)path;
    if (geteuid() != 0 && *(const bool *)as_root) {
        archive_entry_set_uid(entry, 0);
        archive_entry_set_gid(entry, 0);
    } else if (geteuid() != 0 && archive_entry_uid(entry) == geteuid()) {
        archive_entry_set_uid(entry, SANDBOX_UID);
    }
    return text_among(archive_entry_pathname(entry), kernel_folders) ? TAR_ADD_EMPTY : TAR_ADD;
}

bool folder_tar(const char *folder, bool as_root, sink_fn *sink, void *context, struct error *err)
{
    return exact_tar_write(&(struct tar_source){folder, choose, &as_root}, sink, context, err);
}
