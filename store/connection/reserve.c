#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/units.h"
#include "store/connection/reserve.h"

#define RESERVE_BYTES (4 * MIB)

void store_reserve_spend(const char *home)
{
    OWNED_MEMORY char *path = path_join(home, RESERVE_FILE);
    unlink(path);
}

void store_reserve_make(const char *home)
{
    OWNED_MEMORY char *path = path_join(home, RESERVE_FILE);
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct statvfs disk;
    if (fd < 0 || fstatvfs(fd, &disk) != 0)
        return;
    /* A small disk, or one that is still nearly full, keeps most of its room for jobs. */
    int64_t small_share = (int64_t)(disk.f_blocks * disk.f_frsize / 16),
            half_free = (int64_t)(disk.f_bavail * disk.f_frsize / 2);
    if (fallocate(fd, 0, 0, min64(RESERVE_BYTES, min64(small_share, half_free))) != 0)
        unlink(path);
}

int64_t store_free_bytes(const char *home)
{
    struct statvfs disk;
    if (statvfs(home, &disk) != 0 || !disk.f_blocks)
        return INT64_MAX;
    return (int64_t)((geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize);
}
