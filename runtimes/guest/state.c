#include <sys/stat.h>

#include "jobs/base/exact_tar.h"
#include "runtimes/guest/guest.h"

/* The entry keeps the mode that the job gave it. */
static enum tar_choice make_readable(const void *unused, const char *path, struct archive_entry *entry)
{
    (void)unused;
    mode_t type = archive_entry_filetype(entry), needed = type == AE_IFDIR ? 0500 : type == AE_IFREG ? 0400 : 0;
    if ((archive_entry_perm(entry) & needed) != needed)
        chmod(path, archive_entry_perm(entry) | needed);
    return TAR_ADD;
}

static bool send_piece(void *guest, const void *data, size_t size, struct error *err)
{
    return !size || link_send(guest, FRAME_ARTIFACTS, data, size, err);
}

bool state_send(struct guest *guest, const char *name, struct error *err)
{
    OWNED_MEMORY char *folder = place_of(name);
    chmod(folder, 0700);
    return exact_tar_write(&(struct tar_source){folder, make_readable, NULL}, send_piece, guest, err)
               ? link_send(guest, FRAME_ARTIFACTS, NULL, 0, err)
               : error_wrap(err, "sending the state");
}
