/* A set-up's files, unpacked in the image store for sandboxes to mount. It is known by the SHA-256 of its tar, from
 * which it can always be made again. */
#pragma once

#include "jobs/manifest/spec.h"
#include "runtimes/images/image.h"

#define SETUP_ID_PREFIX "setup-"

/* Unpacks it if need be, once for all who ask at a time; `write_tar` writes the tar to a descriptor. The image's `root`
 * is what a sandbox sees as SETUP_FOLDER, and its `binds` have the node_modules in that, if there is one. */
struct image *setup_root_open(const struct config *config, const char *sha256, const struct progress *progress,
                              bool (*write_tar)(void *context, int fd, struct error *err), void *context,
                              struct error *err);
/* Removes those that are neither held nor among `kept`. */
MUST_CHECK bool setup_roots_prune(const struct config *config, const struct strings *kept, struct error *err);

/* Adds the variables with which programs find what a set-up holds. */
void setup_environment(struct strings *env);
/* Adds the set-up's folders after those of each search path that a job sets for itself. */
void setup_extend_paths(struct strings *env);
/* Text that changes with what a set-up relies on in the spec's image. NULL if that is not known here. */
char *setup_image_id(const struct config *config, const struct spec *spec);
