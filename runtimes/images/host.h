/* The `host` image: a small root with an /etc of its own, over which the host's /usr is bound. */
#pragma once

#include "runtimes/images/image.h"

#define HOST_ID_PREFIX "host-"

/* Sets the image's id, binds and lock. Makes the root if the host's files have changed since it was last made.
 * `for_root` adds what host_packages.h describes. */
MUST_CHECK bool host_image_hold(const struct config *config, const struct policy *policy, bool for_root,
                                struct image *image, struct error *err);
