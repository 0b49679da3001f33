/* A copy of an imported image as one EROFS file, with the guest in it. gVisor reads that itself, so a sandbox that
 * mounts nothing else from the host needs no gofer, which is a third of the cost of a start.
 *
 * The copy is stored beside the image's root, and removed with it. Its name is a digest of the guest and the runsc with
 * which it has started a trial sandbox. If no copy can be made, sandboxes use the folder. */
#pragma once

#include "runtimes/sandbox/backend.h"

/* The path of the copy that this sandbox can start from, which the caller frees; or NULL. The first caller makes the
 * copy, and others get NULL meanwhile. False only if the image has proved damaged. */
MUST_CHECK bool erofs_for(const struct sandbox *box, char **path, struct error *err);
/* For doctor: reports why an image has no copy. */
void erofs_survey(const struct survey *question);
