/* Expands a file, a folder or a glob to what it holds, as far as it may be read, and in a fixed order. */
#pragma once

#include "jobs/manifest/path_access.h"

struct listed {
    char *path;       /* as path_access_find takes it */
    const char *tail; /* its end, below the listing's `start`; empty for the start itself */
    bool folder;
};

struct listing {
    char *start; /* the path as given, or a glob's folders before its first wildcard */
    bool is_glob;
    struct listed *items;
    size_t count;
    int64_t file_count;
    int64_t size_bytes;
    struct strings hidden; /* what was left out of folders */
};

/* A path that exists is never read as a glob. Globs know *, ?, [...] and **, and one that matches nothing is an error.
 */
MUST_CHECK bool listing_make(const struct path_access *paths, const char *pattern, struct listing *out,
                             struct error *err);
void listing_cleanup(struct listing *listing);

bool has_wildcard(const char *path);
/* The last part of a path; empty for ".", ".." and "/". The caller frees it. */
char *base_name(const char *path);
/* Like path_join, but either may be empty. */
char *join_parts(const char *folder, const char *name);
