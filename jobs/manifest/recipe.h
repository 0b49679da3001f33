/* What a manifest's `setup` asks for, with the files that its requirements name. */
#pragma once

#include "jobs/manifest/manifest.h"

extern const struct shape setup_shape;

/* Starts as {0}. */
struct recipe {
    json_t *settings;         /* the value of `setup`, with `auto` worked out; NULL when that finds nothing */
    struct strings files;     /* all that the set-up may read, as `code` would list it */
    struct strings pip_flags; /* -r FILE */
    struct strings pip;
    struct strings npm;
    char *npm_project; /* the folder of package.json in the sandbox, or NULL */
    bool npm_locked;
    char *remote; /* the first package that only an index can give, or NULL */
    bool has_find_links;
    size_t files_read;
};

/* Errors have their place in the manifest. */
MUST_CHECK bool recipe_read(struct recipe *recipe, const struct manifest *manifest, const struct path_access *paths,
                            struct error *err);
void recipe_cleanup(struct recipe *recipe);
