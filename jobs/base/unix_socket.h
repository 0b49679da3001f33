/* Unix sockets that have a path. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "jobs/base/error.h"

MUST_CHECK bool socket_address(const char *path, struct sockaddr_un *out, struct error *err);
/* Replaces a socket that nobody listens on. Nobody can connect before listen(), so the mode is set in time. */
bool socket_bind_path(int fd, const struct sockaddr_un *address, mode_t mode);
