/* Serves one connection to the guard. Each request is judged, rebuilt and sent on a connection of its own, so nothing
 * that a client sends reaches the daemon unjudged; raw bytes flow only once the daemon has accepted an attach. */
#pragma once

#include "runtimes/docker_guard/settings.h"

/* The socket is blocking, and stays the caller's. */
void guard_serve_client(const struct guard_settings *settings, int fd);
