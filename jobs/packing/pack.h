/* A job's files as one reproducible tar, with paths relative to /workspace.
 *
 * The tar is kept in parts, each a run of whole members with no end marker, so that the jobs of a matrix
 * share the part that they have in common, and gathered inputs can be added without a copy. Within a part a large file
 * is a piece of its own, so that all packs share it. */
#pragma once

#include "jobs/base/blob.h"

#define PACK_STDIN_PATH ".sandbatch-stdin"
/* A part that starts with this folder holds the job's cases, and never enters a sandbox. */
#define PACK_CASES_FOLDER ".sandbatch-cases"
/* A file that `artifacts` lists as /tmp/a is kept as _root/tmp/a. */
#define ABSOLUTE_ARTIFACTS_FOLDER "_root"

/* What a pack has below this folder goes to that path from the root, as for `sandbox put`. */
#define PACK_ABSOLUTE_FOLDER ".sandbatch-root"

/* True for a path where code cannot go: in/, out/ and sandbatch's own files. They stay in /workspace whatever the
 * workdir is. */
static inline bool path_is_reserved(const char *path)
{
    return path_is_within(path, "out") || path_is_within(path, "in") || starts_with(path, ".sandbatch");
}

enum { PACK_PARTS_MAX = 4, PACK_FILES_MAX = 100000 };

/* Borrows its parts. */
struct pack {
    struct blob parts[PACK_PARTS_MAX];
    size_t part_count;
    struct digest sha256;    /* of the whole tar */
    int64_t footprint_bytes; /* unpacked on a tmpfs: each file rounded up to whole 4 KiB pages */
    int64_t file_count;
};

/* Streams the whole tar: the parts, then the end marker. */
MUST_CHECK bool pack_stream(const struct pack *pack, sink_fn *sink, void *context, struct error *err);
/* The parts as one blob, which borrows them from `pack`. */
struct blob pack_joined(const struct pack *pack);
/* Takes the part with the job's cases out of the pack. Without one, `cases` stays as it is. */
MUST_CHECK bool pack_take_cases(struct pack *pack, struct blob *cases, struct error *err);
/* The digest of the whole tar, from the state of a hash that has seen its parts. */
struct digest pack_digest(const struct sha256_ctx *after_parts);
