/* Gives the daemon what a container is made of: the image's root as a Docker image, and the guest in a volume. Both
 * are named after their content, so each is sent once. A note in the daemon's folder saves asking for them again. */
#pragma once

#include "runtimes/backends/docker/daemon.h"
#include "runtimes/sandbox/backend.h"

#define GUEST_MOUNT "/.sandbatch"
#define GUEST_IN_CONTAINER "/.sandbatch/guest"

struct uploads {
    char *image;
    char *volume;
};

/* May briefly make a container with the sandbox's name. */
MUST_CHECK bool uploads_provide(const struct sandbox *box, const struct daemon *daemon, struct uploads *out,
                                struct error *err);
/* Makes the next start check and upload both again. Call it when Docker has lost one, as after `docker system prune`.
 */
void uploads_mark_unverified(const struct uploads *uploads, const struct daemon *daemon);
void uploads_cleanup(struct uploads *uploads);

/* Removes from the daemon the roots that this home no longer has, and the guests of other builds. It calls Docker only
 * if there are any. What Docker does not give up, because it is in use or the daemon is down, waits for next time. */
void docker_gc(const struct config *config);
