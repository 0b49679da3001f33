/* In the init container: fills the volume that the job's container gets read-only as its set-up. The tar is the host's
 * own, of a folder that it has checked. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/exact_tar.h"
#include "runtimes/guest/pod.h"

static bool write_entry(struct archive *tar, struct archive_entry *entry)
{
    const char *path = archive_entry_pathname(entry);
    if (archive_entry_hardlink(entry))
        return link(archive_entry_hardlink(entry), path) == 0;
    if (archive_entry_filetype(entry) == AE_IFLNK)
        return symlink(archive_entry_symlink(entry), path) == 0;
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return mkdir(path, 0755) == 0 || file_exists(path);
    /* Python checks a compiled file against its source's time. */
    const struct timespec modified = {archive_entry_mtime(entry), 0};
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, archive_entry_perm(entry));
    return fd >= 0 && archive_read_data_into_fd(tar, fd) == ARCHIVE_OK &&
           futimens(fd, (struct timespec[]){modified, modified}) == 0;
}

bool pod_receive_setup(const char *folder, struct error *err)
{
    enum { END_MARK_BYTES = 512 };
    OWNED(read_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    archive_read_set_options(tar, "tar:compat-2x");
    if (chdir(folder) < 0 || archive_read_open_fd(tar, STDIN_FILENO, 1 << 16) != ARCHIVE_OK)
        return error_errno(err, "cannot receive the set-up");
    struct archive_entry *entry;
    int status;
    while ((status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN)
        if (!write_entry(tar, entry))
            return error_errno(err, "cannot write the set-up's %s", archive_entry_pathname(entry));
    return (status == ARCHIVE_EOF &&
            archive_filter_bytes(tar, 0) - archive_read_header_position(tar) >= END_MARK_BYTES) ||
           error_set(err, "the set-up was cut short on its way");
}
