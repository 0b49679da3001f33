/* Adds images. Each appears whole or not at all, and replaces any image of the same name. */
#pragma once

#include "runtimes/images/image.h"
#include "runtimes/images/image_store.h"

struct import_plan {
    const char *name;
    /* A root folder or tar, an OCI layout or a `docker save` archive. A tar may be compressed; "-" is stdin. */
    const char *path;
    const char *pick;   /* which of an archive's several images; NULL for the one called `name` */
    const char *source; /* what `image ls` says it came from; NULL for the path */
    const char *digest; /* what its source knows it by; NULL for the archive's own */
};

MUST_CHECK bool image_import(const struct config *config, const struct import_plan *plan,
                             const struct progress *progress, struct error *err);
/* Fetches an image with skopeo. Unless `refresh`, it does nothing if the image is here already. A
 * failure that may pass, such as the network's, is an ERROR_TRANSIENT. */
MUST_CHECK bool image_pull(const struct config *config, const char *name, bool refresh, const struct progress *progress,
                           struct error *err);

/* The most that an image may take, as a download and unpacked. */
int64_t image_max_bytes(const struct config *config);
