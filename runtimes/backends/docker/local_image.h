/* Images that the daemon has, as after `docker build`. They are copied into the home folder, so that they get the same
 * treatment as any other, and run on runsc too. */
#pragma once

#include "runtimes/sandbox/backend.h"

/* As skopeo writes it: docker-daemon:NAME. */
#define LOCAL_IMAGE_PREFIX "docker-daemon:"

/* Adds the daemon's image `theirs` under `name`. Its digest is the daemon's id for it. */
MUST_CHECK bool local_image_import(const struct config *config, const char *name, const char *theirs,
                                   const struct progress *progress, struct error *err);
/* Before a job: imports the daemon's image of the profile's name, if the operator allows that and the home has none, or
 * has the daemon's earlier build. It is no failure that the daemon has none either. */
MUST_CHECK bool local_image_refresh(const struct config *config, const struct profile *profile,
                                    const struct progress *progress, struct error *err);
