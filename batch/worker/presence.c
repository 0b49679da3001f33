#include "batch/worker/presence.h"

#include <fcntl.h>
#include <inttypes.h>

#include "runtimes/sandbox/owner.h"

static int open_lock_file(const char *home, int flags)
{
    OWNED_MEMORY char *path = xasprintf("%s/run/serving", home);
    return open(path, O_RDONLY | O_CLOEXEC | flags, 0600);
}

int presence_announce(const char *home, struct error *err)
{
    OWNED_FD int fd = open_lock_file(home, O_CREAT);
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) < 0) {
        error_errno(err, "cannot lock %s/run/serving", home);
        return -1;
    }
    return TAKE_FD(fd);
}

bool presence_found(const char *home)
{
    /* Unlike flock, this asks about a lock without taking it, so two who ask cannot mistake each other for a worker. */
    OWNED_FD int fd = open_lock_file(home, 0);
    struct flock lock = {.l_type = F_WRLCK};
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

char *presence_live_path(const char *home, const char *owner, int64_t job_id, int64_t attempt, enum live_file file)
{
    static const char *const endings[] = {[LIVE_STDOUT] = "stdout", [LIVE_STDERR] = "stderr", [LIVE_MEMORY] = "memory"};
    OWNED_MEMORY char *folder = owner_folder(home, owner);
    return xasprintf("%s/%" PRId64 ".%" PRId64 ".%s", folder, job_id, attempt, endings[file]);
}
