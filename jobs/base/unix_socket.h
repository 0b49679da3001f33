/* Unix sockets that have a path. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "jobs/base/error.h"

MUST_CHECK bool socket_address(const char *path, struct sockaddr_un *out, struct error *err);
/* Binds `fd` to the path and sets the file's mode. It replaces a socket file that nobody listens on. Call listen()
 * afterwards, so that no client can connect before the mode is set. */
bool socket_bind_path(int fd, const struct sockaddr_un *address, mode_t mode);
