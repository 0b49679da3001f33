/* Reads a manifest's `setup` into a recipe: the packages to install, and the files that the installers will need. */
#pragma once

#include "jobs/manifest/manifest.h"
#include "jobs/manifest/npm_project.h"

extern const struct shape setup_shape;

struct recipe {
    json_t *settings; /* the value of `setup`, with `auto` worked out; NULL when that finds nothing */
    struct setup_files files;
    struct strings pip_flags; /* -r FILE */
    struct strings pip;
    struct strings npm;
    struct npm_project project;
    bool has_find_links;
};

/* Errors have their place in the manifest. */
MUST_CHECK bool recipe_read(struct recipe *recipe, const struct manifest *manifest, const struct path_access *paths,
                            struct error *err);
void recipe_cleanup(struct recipe *recipe);
