/* Content that may be too large for memory: written once to a spool, then passed around as a blob. */
#pragma once

#include <nettle/sha2.h>

#include "jobs/base/files.h"

/* SHA-256 in lower-case hex. */
struct digest {
    char hex[65];
};

struct digest digest_of(const void *data, size_t size);
/* The digest of what `state` has seen so far. The state stays usable. */
struct digest digest_finish(const struct sha256_ctx *state);
/* A sink whose context is a struct sha256_ctx. */
sink_fn sink_to_sha256;

/* A stretch of a file. It borrows the descriptor, usually from a spool. */
struct blob {
    int fd;
    int64_t offset;
    int64_t size_bytes;
    struct digest sha256;
};

/* Streams the blob in chunks. Safe from several threads. */
MUST_CHECK bool blob_stream(const struct blob *blob, sink_fn *sink, void *context, struct error *err);

/* One nameless temporary file that holds many blobs, one after another. It is made on the first write. */
struct spool;

struct spool *spool_new(const char *folder);
/* A spool that moves to memory, while it holds no more than this, if it cannot be written in its folder. */
struct spool *spool_new_or_in_memory(const char *folder, int64_t memory_max_bytes);
/* Makes that move now, to give the disk's room back. Its blobs stay valid. False if it stays where it is. */
bool spool_move_to_memory(struct spool *spool);
/* Adds to the current blob. The context is the spool. */
sink_fn spool_write;
/* Ends the current blob, which stays valid until the spool is freed. */
struct blob spool_cut(struct spool *spool);
/* Forgets what was written since the last cut. */
void spool_discard(struct spool *spool);
void spool_free(struct spool *spool);
DEFINE_OWNED(spool, struct spool, spool_free)
