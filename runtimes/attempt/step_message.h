/* What the guest is told of a job that makes a layer: see guest/layer.h and guest/build_step.h. */
#pragma once

#include "jobs/manifest/spec.h"
#include "runtimes/images/image.h"

/* Adds the fields for the layer. For a Dockerfile's step they include the command, with the variables of `image`, which
 * is as the steps before have left it, filled in. */
void step_message_write(const struct spec *spec, const struct image *image, struct buffer *fields);
