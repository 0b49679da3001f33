/* An image with the layers of set-up jobs over it. Its root starts as hard links to the base image's files, so it costs
 * only the room of its layers. Like an unpacked set-up it is a cache, and can always be made again from their tars. */
#pragma once

#include "runtimes/images/image.h"

/* The id of a root that is not written durably ends with this. gc removes it whenever it is not in use. */
#define TEMPORARY_ID_SUFFIX "-temporary"

/* Borrowed throughout. */
struct image_layers {
    struct strings sha256s;  /* of their tars, lowest first */
    const char *base_digest; /* of the image that they were built on; NULL for none, or the host image */
    const json_t *settings;  /* as jobs/dockerfile/settings.h has them; NULL without a Dockerfile */
    bool is_for_root;        /* the job has `user: root` */
    bool is_for_a_layer;     /* the job adds another layer */
    bool (*write_tar)(void *context, size_t index, int fd, struct error *err);
    void *context;
};

struct image *image_open_layered(const struct config *config, const char *name, const struct policy *policy,
                                 const struct image_layers *layers, const struct progress *progress, struct error *err);
/* Stores a copy of such an image under a name, as if it had been imported. */
MUST_CHECK bool image_keep_as(const struct config *config, const struct image *image, const char *name,
                              const char *source, struct error *err);
