/* A set-up's files, unpacked in the image store for sandboxes to mount. It is known by the SHA-256 of its tar, from
 * which it can always be made again. */
#pragma once

#include "jobs/manifest/spec.h"
#include "runtimes/images/image.h"

#define SETUP_ID_PREFIX "setup-"

/* Unpacks the set-up unless it is there already; `write_tar` writes its tar to a descriptor. A sandbox sees the
 * result's `root` as SETUP_FOLDER. Its `binds` hold the set-up's node_modules folder, if it has one. */
struct image *setup_root_open(const struct config *config, const char *sha256, const struct progress *progress,
                              bool (*write_tar)(void *context, int fd, struct error *err), void *context,
                              struct error *err);
/* Removes the unpacked set-ups that are not in use, and whose digests are not in `kept`. */
MUST_CHECK bool setup_roots_prune(const struct config *config, const struct strings *kept, struct error *err);

/* Adds the variables with which programs find what a set-up holds. */
void setup_environment(struct strings *env);
/* Adds the set-up's folders after those of each search path that a job sets for itself. */
void setup_extend_paths(struct strings *env);
/* Text that changes with what a set-up relies on in the spec's image. NULL if that is not known here. */
char *setup_image_id(const struct config *config, const struct spec *spec);
