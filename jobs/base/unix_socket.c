#include "jobs/base/unix_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool socket_address(const char *path, struct sockaddr_un *out, struct error *err)
{
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof(out->sun_path))
        return error_invalid(err, "a socket's path must have 1 to %zu bytes, unlike \"%s\"", sizeof(out->sun_path) - 1,
                             path);
    memcpy(out->sun_path, path, strlen(path));
    return true;
}

bool socket_bind_path(int fd, const struct sockaddr_un *address, mode_t mode)
{
    struct stat status;
    OWNED_FD int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
        connect(probe, (const struct sockaddr *)address, sizeof(*address)) < 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
    return bind(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 && chmod(address->sun_path, mode) == 0;
}
