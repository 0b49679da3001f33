/* Long work that a person watches, and that may be called off. Every function here takes NULL for `progress`. */
#pragma once

#include "jobs/base/error.h"

/* Where runtimes/ tells a person what is going on, as only batch/ prints. `say` may be NULL. */
struct progress {
    void (*say)(void *context, const char *line);
    void *context;
    const int *stop_fd; /* optional: long work gives up once this is readable */
};

void progress_say(const struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);
/* An ERROR_TRANSIENT once the work is no longer wanted. */
MUST_CHECK bool progress_continues(const struct progress *progress, struct error *err);
/* Waits for a lock that all processes and threads share, by the file at `path` and a `key`. Closing the result
 * releases it. -1 on failure, or once the work is no longer wanted. */
int progress_await_lock(const struct progress *progress, const char *path, const char *key, struct error *err);
