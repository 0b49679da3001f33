/* Turns a manifest's `setup` into the ordinary job that builds it. That job has its own files, network and limits, and
 * shares only the manifest's runtime and image. It leaves what it installed as the artifact SETUP_ARTIFACT. */
#pragma once

#include "jobs/manifest/manifest.h"

struct setup {
    struct documents *file;
    struct policy *policy;
    struct manifest build;
};

/* Sets the manifest's `setup`, and its spec's, unless there is nothing to install. */
MUST_CHECK bool setup_prepare(struct manifest *manifest, const struct envelope *envelope, const struct request *request,
                              const struct path_access *paths, struct tar *tar, struct error *err);
void setup_free(struct setup *setup);
