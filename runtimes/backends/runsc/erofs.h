/* A copy of an imported image as one EROFS file, with the guest in it. gVisor reads that itself, so a sandbox that
 * mounts nothing else from the host needs no gofer, which is a third of the cost of a start.
 *
 * It lies beside the image's root, and goes with it. Its name stands for the guest and the runsc with which it has
 * started a trial sandbox. Where it cannot be had, sandboxes use the folder. */
#pragma once

#include "runtimes/sandbox/backend.h"

/* The path of the copy that this sandbox can start from, which the caller frees; or NULL. The first to ask makes it,
 * and nobody waits for another. False only if the image has proved damaged. */
MUST_CHECK bool erofs_for(const struct sandbox *box, char **path, struct error *err);
/* Warns of what keeps the home's images from having one. */
void erofs_survey(const struct survey *question);
