/* The guard's socket. */
#pragma once

#include <sys/types.h>

#include "jobs/base/error.h"
#include "runtimes/docker_guard/settings.h"

/* Listens on a Unix socket until `stop_fd` is readable, and then removes it. It replaces a socket that nobody serves.
 * Threads that use `settings` may still be running when it returns. */
MUST_CHECK bool guard_listen(const struct guard_settings *settings, const char *path, mode_t mode, int stop_fd,
                             struct error *err);
