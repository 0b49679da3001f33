/* A Dockerfile's context: the folder that COPY and ADD read, less what its .dockerignore names. No path leads out of
 * it: ".." stops at its top, and a link is followed as if the folder were "/". As in a `repo`, a hidden file is part of
 * it only if git tracks the file or --allow-path names it. */
#pragma once

#include "jobs/manifest/path_access.h"
#include "jobs/result/findings.h"

/* Starts with the first four members set, and `folder.fd` at -1. */
struct build_context {
    const struct path_access *paths;
    struct findings *findings; /* takes what is left out */
    int64_t max_bytes;         /* of what one instruction copies */
    const char *tmp_folder;
    struct found_path folder;
    struct strings ignored;
    json_t *takes_hidden; /* true for all hidden files, or the set of their paths */
};

/* `dockerfile` is its path from that folder. Appends its text to `text`. */
MUST_CHECK bool build_context_open(struct build_context *context, const char *folder, const char *dockerfile,
                                   struct buffer *text, struct error *err);
/* Writes the tar that runtimes/guest/build_copy.c reads. With `unpacks`, a source that is a tar gives what it holds. */
MUST_CHECK bool build_context_pack(const struct build_context *context, const json_t *sources, bool unpacks, int fd,
                                   struct error *err);
void build_context_cleanup(struct build_context *context);
