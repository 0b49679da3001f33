#include "jobs/base/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/blob.h"
#include "jobs/base/clock.h"
#include "jobs/base/files.h"

enum { LOCK_RETRY_MS = 20 };

void progress_say(const struct progress *progress, const char *format, ...)
{
    if (!progress || !progress->say)
        return;
    OWNED_MEMORY char *line = FORMAT_ARGUMENTS(format);
    progress->say(progress->context, line);
}

bool progress_continues(const struct progress *progress, struct error *err)
{
    if (!progress || !progress->stop_fd)
        return true;
    return !fd_ready(*progress->stop_fd, POLLIN, 0) || error_transient(err, "stopped on request");
}

int progress_await_lock(const struct progress *progress, const char *path, const char *key, struct error *err)
{
    OWNED_FD int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) {
        error_errno(err, "cannot open %s", path);
        return -1;
    }
    /* Each key has a byte of the one file, so no lock files pile up. */
    struct digest digest = digest_of(key, strlen(key));
    digest.hex[14] = '\0';
    struct flock byte = {.l_type = F_WRLCK, .l_start = strtoll(digest.hex, NULL, 16), .l_len = 1};
    while (fcntl(fd, F_OFD_SETLK, &byte) != 0) {
        if (errno != EAGAIN && errno != EACCES) {
            error_errno(err, "cannot lock %s", path);
            return -1;
        }
        if (!progress_continues(progress, err))
            return -1;
        clock_sleep_ms(LOCK_RETRY_MS);
    }
    return TAKE_FD(fd);
}
