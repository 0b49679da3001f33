/* `image: {build: DIR}`: one set-up job for each step of the Dockerfile. */
#pragma once

#include "jobs/manifest/setup_job.h"

/* Also sets the spec's `image` to the base image, and its `layers`. */
MUST_CHECK bool image_build_add(const struct setup_maker *maker, struct error *err);
