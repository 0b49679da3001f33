/* Makes a patch from files that nobody trusts. They go straight into a scratch repository's objects, so none of their
 * names becomes a path on the host. Each function takes a repository from git_open_empty. */
#pragma once

#include "jobs/base/blob.h"
#include "jobs/base/json.h"
#include "jobs/git/git.h"

/* The artifact that `patch: true` gives. */
#define PATCH_ARTIFACT "changes.patch"

/* Borrows its members. */
struct tree_file {
    const char *path;
    unsigned mode; /* GIT_MODE_FILE, GIT_MODE_PROGRAM or GIT_MODE_LINK */
    struct blob content;
};

struct tree_files {
    struct tree_file *items;
    size_t count;
};

void tree_files_cleanup(struct tree_files *files);

/* Adds to the set `out` those of `paths` that git ignores, given these .gitignore files and this info/exclude. */
MUST_CHECK bool git_find_ignored(const struct git *git, const struct tree_files *ignore_files, const char *excludes,
                                 const struct strings *paths, json_t *out, struct error *err);

/* Writes the patch that turns one list of files into the other. `line_counts` gets, for each path, an array of the
 * lines added and removed; it is empty for a binary file. */
MUST_CHECK bool git_diff(const struct git *git, const struct tree_files *before, const struct tree_files *after,
                         int out_fd, json_t *line_counts, struct error *err);
