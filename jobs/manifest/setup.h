/* Turns a manifest's Dockerfile and `setup` into the jobs that build them: see setup_job.h. */
#pragma once

#include "jobs/manifest/setup_job.h"

/* Sets the manifest's `setup`, and its spec's, unless there is nothing to install. */
MUST_CHECK bool setup_prepare(struct manifest *manifest, const struct envelope *envelope, const struct request *request,
                              const struct path_access *paths, struct tar *tar, struct error *err);
