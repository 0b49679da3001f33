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

/* The store keeps content above this size as the file BLOB_FOLDER/SHA256 in the home folder. While that is known to be
 * sound it has this time of change, 2000-01-01: writing to it takes the mark off, and so does finding it damaged. */
#define BLOB_INLINE_MAX (INT64_C(8) << 20)
#define BLOB_FOLDER "blobs"
#define BLOB_SOUND_TIME 946684800

/* A stretch of a file, or several pieces joined. It borrows all that it points to, usually from a spool. */
struct blob {
    int fd;
    int64_t offset;
    int64_t size_bytes;
    struct digest sha256; /* of joined pieces: their digest_of_pieces */
    const char *path;     /* if set, the file is opened for each use, and `fd` is unused */
    const struct blob *pieces;
    size_t piece_count;
};

/* Names a list of pieces. It starts with a letter that no other digest has. */
struct digest digest_of_pieces(const struct blob *pieces, size_t count);
bool digest_is_of_pieces(const struct digest *digest);

/* Streams the blob in chunks. Safe from several threads. */
MUST_CHECK bool blob_stream(const struct blob *blob, sink_fn *sink, void *context, struct error *err);
/* The same for at most `size` bytes from `start` on. */
MUST_CHECK bool blob_stream_range(const struct blob *blob, int64_t start, int64_t size, sink_fn *sink, void *context,
                                  struct error *err);
/* Reads a blob that is not joined, and sets *matches to whether it has its digest. */
MUST_CHECK bool blob_verify(const struct blob *blob, bool *matches, struct error *err);

/* One nameless temporary file that holds many blobs, one after another. It is made on the first write. */
struct spool;

struct spool *spool_new(const char *folder);
/* A spool that moves to memory, while it holds no more than this, if it cannot be written in its folder. */
struct spool *spool_new_or_in_memory(const char *folder, int64_t memory_max_bytes);
/* Makes that move now, to give the disk's room back. Its blobs stay valid. False if it stays where it is. */
bool spool_move_to_memory(struct spool *spool);
/* Adds to the current blob. The context is the spool. */
sink_fn spool_write;
/* Whether a file of this size, within the current blob, is to be a piece of its own, so that it is stored once whatever
 * surrounds it. If so, call spool_break before and after writing it. */
bool spool_sets_apart(struct spool *spool, int64_t size_bytes);
/* Ends a piece of the current blob, and gives it. */
struct blob spool_break(struct spool *spool);
/* Adds a piece that lies elsewhere, and takes its descriptor. */
void spool_add_piece(struct spool *spool, struct blob piece);
/* Ends the current blob, which stays valid until the spool is freed. */
struct blob spool_cut(struct spool *spool);
/* Forgets what was written since the last cut. */
void spool_discard(struct spool *spool);
void spool_free(struct spool *spool);
DEFINE_OWNED(spool, struct spool, spool_free)
