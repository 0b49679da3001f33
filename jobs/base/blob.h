/* Content that may be too large for memory, such as a pack or a job's output. It is written once to a temporary file,
 * the spool, and then passed around as a blob, which says where the bytes are and what their digest is. */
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

/* The store keeps content larger than BLOB_INLINE_MAX in the file BLOB_FOLDER/SHA256 of the home folder. It sets the
 * file's modification time to BLOB_SOUND_TIME (2000-01-01) to mark it as undamaged. Any write to the file removes that
 * mark, and the store removes it when it finds damage. */
#define BLOB_INLINE_MAX (INT64_C(8) << 20)
#define BLOB_FOLDER "blobs"
#define BLOB_SOUND_TIME 946684800

/* A range of bytes in a file, or a list of such ranges (pieces). A blob owns nothing: its descriptor, path and pieces
 * usually belong to a spool. */
struct blob {
    int fd;
    int64_t offset;
    int64_t size_bytes;
    struct digest sha256; /* for a list of pieces, digest_of_pieces() */
    const char *path;     /* if set, the file is opened for each use, and `fd` is unused */
    const struct blob *pieces;
    size_t piece_count;
};

/* A digest of the pieces' digests. It starts with "p", so it never equals the digest of any content. */
struct digest digest_of_pieces(const struct blob *pieces, size_t count);
bool digest_is_of_pieces(const struct digest *digest);

/* Streams the blob in chunks. Safe from several threads. */
MUST_CHECK bool blob_stream(const struct blob *blob, sink_fn *sink, void *context, struct error *err);
/* The same for at most `size` bytes from `start` on. */
MUST_CHECK bool blob_stream_range(const struct blob *blob, int64_t start, int64_t size, sink_fn *sink, void *context,
                                  struct error *err);
/* Reads the blob and sets *matches to whether the content has the blob's digest. Not for a list of pieces. */
MUST_CHECK bool blob_verify(const struct blob *blob, bool *matches, struct error *err);

/* One nameless temporary file that holds many blobs, one after another. It is made on the first write. */
struct spool;

struct spool *spool_new(const char *folder);
/* Like spool_new, but if a write to the folder fails, the spool moves to memory and may grow to `memory_max_bytes`. */
struct spool *spool_new_or_in_memory(const char *folder, int64_t memory_max_bytes);
/* Moves such a spool to memory now, to free disk space. Its blobs stay valid. False if it was not moved. */
bool spool_move_to_memory(struct spool *spool);
/* Adds to the current blob. The context is the spool. */
sink_fn spool_write;
/* Whether a file of this size should be a separate piece of the current blob. The store keeps a piece only once,
 * however many blobs contain it. If true, call spool_break before and after writing the file. */
bool spool_sets_apart(struct spool *spool, int64_t size_bytes);
/* Ends the current piece of the current blob, and returns that piece. */
struct blob spool_break(struct spool *spool);
/* Adds a piece whose bytes are in another file. The spool closes its descriptor. */
void spool_add_piece(struct spool *spool, struct blob piece);
/* Ends the current blob, which stays valid until the spool is freed. */
struct blob spool_cut(struct spool *spool);
/* Forgets what was written since the last cut. */
void spool_discard(struct spool *spool);
void spool_free(struct spool *spool);
DEFINE_OWNED(spool, struct spool, spool_free)
