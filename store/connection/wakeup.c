#include "store/connection/wakeup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"

#define WAKE_FOLDER "run/wakeups"

static const char *const prefixes[] = {[WAKE_WORK] = "work-", [WAKE_RESULT] = "result-"};

struct wakeup {
    char *path;
    int fd;
};

struct wakeup *wakeup_listen(const char *home, enum wakeup_kind kind, struct error *err)
{
    char name[17];
    random_hex(name, sizeof(name) - 1);
    OWNED_MEMORY char *folder = path_join(home, WAKE_FOLDER);
    OWNED_MEMORY char *path = xasprintf("%s/%s%s", folder, prefixes[kind], name);
    if (!make_folders(folder, 0700, err))
        return NULL;

    /* It gets its name only once it is open, since a ringer removes a FIFO that has no reader. Opening it for writing
     * too keeps poll() from reporting a hang-up after each wake-up. */
    OWNED(wakeup) struct wakeup *wakeup = xcalloc(1, sizeof(*wakeup));
    wakeup->path = xasprintf("%s/new-%s", folder, name);
    wakeup->fd = mkfifo(wakeup->path, 0600) == 0 ? open(wakeup->path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (wakeup->fd < 0 || rename(wakeup->path, path) != 0) {
        error_errno(err, "cannot make a FIFO in %s", folder);
        return NULL;
    }
    free(wakeup->path);
    wakeup->path = TAKE(path);
    return TAKE(wakeup);
}

int wakeup_fd(const struct wakeup *wakeup)
{
    return wakeup->fd;
}

void wakeup_clear(struct wakeup *wakeup)
{
    char bytes[4096];
    while (read(wakeup->fd, bytes, sizeof(bytes)) == (ssize_t)sizeof(bytes))
        continue;
}

void wakeup_close(struct wakeup *wakeup)
{
    if (!wakeup)
        return;
    unlink(wakeup->path);
    fd_cleanup(&wakeup->fd);
    free(wakeup->path);
    free(wakeup);
}

void wakeup_send(const char *home, enum wakeup_kind kind)
{
    OWNED_MEMORY char *folder = path_join(home, WAKE_FOLDER);
    OWNED(strings) struct strings names = {0};
    folder_list(folder, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++) {
        if (!starts_with(names.items[i], prefixes[kind]))
            continue;
        OWNED_MEMORY char *path = path_join(folder, names.items[i]);
        OWNED_FD int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0)
            write_all(fd, "", 1); /* a full FIFO is readable already */
        else if (errno == ENXIO)
            unlink(path);
    }
}
