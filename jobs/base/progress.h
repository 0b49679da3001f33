/* Progress reports and cancellation for long work, such as pulling an image. `progress` may be NULL in every call. */
#pragma once

#include "jobs/base/error.h"

/* Only batch/ prints, so the lower layers report progress by calling `say`, which may be NULL. */
struct progress {
    void (*say)(void *context, const char *line);
    void *context;
    const int *stop_fd; /* optional: long work gives up once this is readable */
};

void progress_say(const struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails with an ERROR_TRANSIENT if the work was cancelled through `stop_fd`. */
MUST_CHECK bool progress_continues(const struct progress *progress, struct error *err);
/* Waits for the lock named `key` in the lock file `path`. It excludes other threads as well as other processes. Returns
 * a descriptor that holds the lock until it is closed, or -1 on failure or cancellation. */
int progress_await_lock(const struct progress *progress, const char *path, const char *key, struct error *err);
