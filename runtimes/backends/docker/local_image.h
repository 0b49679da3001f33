/* Images that the daemon has, as after `docker build`. They are copied into the home folder, so that they get the same
 * treatment as any other, and run on runsc too. */
#pragma once

#include "runtimes/sandbox/backend.h"

/* As skopeo writes it: docker-daemon:NAME. */
#define LOCAL_IMAGE_PREFIX "docker-daemon:"

/* Adds the daemon's image `theirs` under `name`. Its digest is the daemon's id for it. */
MUST_CHECK bool local_image_import(const struct config *config, const char *name, const char *theirs,
                                   const struct progress *progress, struct error *err);
/* Called before a job. If the operator allows it, imports the daemon's image with the profile's name, where the home
 * has no such image or an older build of it. It is not a failure if the daemon has none either. */
MUST_CHECK bool local_image_refresh(const struct config *config, const struct profile *profile,
                                    const struct progress *progress, struct error *err);
