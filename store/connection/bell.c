#include "store/connection/bell.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"

#define BELL_FOLDER "run/bells"

static const char *const prefixes[] = {[BELL_WORK] = "work-", [BELL_RESULT] = "result-"};

struct bell {
    char *path;
    int fd;
};

struct bell *bell_listen(const char *home, enum bell_kind kind, struct error *err)
{
    char name[17];
    random_hex(name, sizeof(name) - 1);
    OWNED_MEMORY char *folder = path_join(home, BELL_FOLDER);
    OWNED_MEMORY char *path = xasprintf("%s/%s%s", folder, prefixes[kind], name);
    if (!make_folders(folder, 0700, err))
        return NULL;

    /* It gets its name only once it is open, since a ringer removes a FIFO that has no reader. Opening it for writing
     * too keeps poll() from reporting a hang-up after each ring. */
    OWNED(bell) struct bell *bell = xcalloc(1, sizeof(*bell));
    bell->path = xasprintf("%s/new-%s", folder, name);
    bell->fd = mkfifo(bell->path, 0600) == 0 ? open(bell->path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (bell->fd < 0 || rename(bell->path, path) != 0) {
        error_errno(err, "cannot make a FIFO in %s", folder);
        return NULL;
    }
    free(bell->path);
    bell->path = TAKE(path);
    return TAKE(bell);
}

int bell_fd(const struct bell *bell)
{
    return bell->fd;
}

void bell_clear(struct bell *bell)
{
    char rings[4096];
    while (read(bell->fd, rings, sizeof(rings)) == (ssize_t)sizeof(rings))
        continue;
}

void bell_close(struct bell *bell)
{
    if (!bell)
        return;
    unlink(bell->path);
    fd_cleanup(&bell->fd);
    free(bell->path);
    free(bell);
}

void bell_ring(const char *home, enum bell_kind kind)
{
    OWNED_MEMORY char *folder = path_join(home, BELL_FOLDER);
    OWNED(strings) struct strings names = {0};
    struct error ignored;
    folder_list(folder, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        if (!starts_with(names.items[i], prefixes[kind]))
            continue;
        OWNED_MEMORY char *path = path_join(folder, names.items[i]);
        OWNED_FD int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0)
            write_all(fd, "", 1); /* a full FIFO has been rung already */
        else if (errno == ENXIO)
            unlink(path);
    }
}
