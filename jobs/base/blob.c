#include "jobs/base/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A smaller file is not worth a piece. Those that go into the database make one transaction, so they are bounded. */
#define PIECE_LEAST_BYTES (INT64_C(1) << 20)
#define MEDIUM_PIECES_MAX_BYTES (INT64_C(64) << 20)

struct spool {
    char *folder;
    int fd;
    int64_t start; /* of the current piece */
    int64_t end;
    int64_t memory_max_bytes;
    bool in_memory;
    struct sha256_ctx sha256;
    int64_t blob_start;
    struct blob *pieces; /* the current blob's finished ones */
    size_t piece_count;
    int64_t medium_bytes; /* of those that were set apart and will go into the database */
    struct blob **lists;  /* the pieces of earlier blobs */
    size_t list_count;
    int *other_fds;
    size_t other_fd_count;
};

struct digest digest_finish(const struct sha256_ctx *state)
{
    struct sha256_ctx copy = *state;
    uint8_t raw[SHA256_DIGEST_SIZE];
    sha256_digest(&copy, sizeof(raw), raw);
    struct digest digest = {0};
    base16_encode_update(digest.hex, sizeof(raw), raw);
    return digest;
}

bool sink_to_sha256(void *context, const void *data, size_t size, struct error *err)
{
    (void)err;
    if (size)
        sha256_update(context, size, data);
    return true;
}

struct digest digest_of(const void *data, size_t size)
{
    struct sha256_ctx state;
    sha256_init(&state);
    sink_to_sha256(&state, data, size, NULL);
    return digest_finish(&state);
}

struct digest digest_of_pieces(const struct blob *pieces, size_t count)
{
    struct sha256_ctx state;
    sha256_init(&state);
    for (size_t i = 0; i < count; i++)
        sink_to_sha256(&state, pieces[i].sha256.hex, sizeof(pieces[i].sha256.hex), NULL);
    struct digest digest = digest_finish(&state);
    digest.hex[0] = 'p';
    return digest;
}

bool digest_is_of_pieces(const struct digest *digest)
{
    return digest->hex[0] == 'p';
}

static bool stream_file(const struct blob *blob, int64_t start, int64_t end, sink_fn *sink, void *context,
                        struct error *err)
{
    OWNED_FD int opened = blob->path ? open(blob->path, O_RDONLY | O_CLOEXEC) : -1;
    if (blob->path && opened < 0)
        return error_errno(err, "cannot open %s", blob->path);
    char chunk[64 * 1024];
    for (int64_t at = start; at < end;) {
        size_t wanted = (size_t)min64(end - at, sizeof(chunk));
        ssize_t got = TEMP_FAILURE_RETRY(pread(blob->path ? opened : blob->fd, chunk, wanted, blob->offset + at));
        if (got < 0)
            return error_errno(err, "cannot read the content %.12s", blob->sha256.hex);
        if (got == 0)
            return error_as(err, CODE_DAMAGED, "the content %.12s is cut short; restore it from a backup",
                            blob->sha256.hex);
        if (!sink(context, chunk, (size_t)got, err))
            return false;
        at += got;
    }
    return true;
}

bool blob_stream_range(const struct blob *blob, int64_t start, int64_t size, sink_fn *sink, void *context,
                       struct error *err)
{
    int64_t end = min64(start + size, blob->size_bytes);
    if (!blob->piece_count)
        return stream_file(blob, start, end, sink, context, err);
    for (const struct blob *piece = blob->pieces; piece && piece < blob->pieces + blob->piece_count && end > 0;
         piece++) {
        int64_t from = max64(start, 0);
        if (from < piece->size_bytes && !blob_stream_range(piece, from, end - from, sink, context, err))
            return false;
        start -= piece->size_bytes;
        end -= piece->size_bytes;
    }
    return true;
}

bool blob_stream(const struct blob *blob, sink_fn *sink, void *context, struct error *err)
{
    return blob_stream_range(blob, 0, blob->size_bytes, sink, context, err);
}

bool blob_verify(const struct blob *blob, bool *matches, struct error *err)
{
    struct sha256_ctx state;
    sha256_init(&state);
    if (!blob_stream(blob, sink_to_sha256, &state, err))
        return false;
    *matches = same_text(digest_finish(&state).hex, blob->sha256.hex);
    return true;
}

struct spool *spool_new(const char *folder)
{
    struct spool *spool = xcalloc(1, sizeof(*spool));
    spool->folder = xstrdup(folder);
    spool->fd = -1;
    sha256_init(&spool->sha256);
    return spool;
}

struct spool *spool_new_or_in_memory(const char *folder, int64_t memory_max_bytes)
{
    struct spool *spool = spool_new(folder);
    spool->memory_max_bytes = memory_max_bytes;
    return spool;
}

bool spool_move_to_memory(struct spool *spool)
{
    if (!spool || spool->in_memory || !spool->memory_max_bytes || spool->end > spool->memory_max_bytes)
        return false;
    OWNED_FD int fd = memfd_create("spool", MFD_CLOEXEC);
    if (fd < 0 ||
        !blob_stream(&(struct blob){.fd = spool->fd, .size_bytes = spool->end}, sink_to_fd, &fd, IGNORED_ERROR))
        return false;
    if (spool->fd < 0)
        spool->fd = TAKE_FD(fd);
    else if (dup3(fd, spool->fd, O_CLOEXEC) < 0)
        return false;
    return spool->in_memory = true;
}

static bool append(struct spool *spool, const void *data, size_t size, struct error *err)
{
    if (spool->fd < 0 && (spool->fd = file_anonymous(spool->folder, err)) < 0)
        return false;
    bool over = spool->in_memory && spool->end + (int64_t)size > spool->memory_max_bytes;
    if (!over && write_all(spool->fd, data, size))
        return true;
    if (over)
        errno = ENOSPC;
    return write_failed(spool->folder, err);
}

bool spool_write(void *context, const void *data, size_t size, struct error *err)
{
    struct spool *spool = context;
    if (!append(spool, data, size, err) && !(spool_move_to_memory(spool) && append(spool, data, size, err)))
        return false;
    spool->end += (int64_t)size;
    return sink_to_sha256(&spool->sha256, data, size, err);
}

bool spool_sets_apart(struct spool *spool, int64_t size_bytes)
{
    return size_bytes > BLOB_INLINE_MAX ||
           (size_bytes >= PIECE_LEAST_BYTES && (spool->medium_bytes += size_bytes) <= MEDIUM_PIECES_MAX_BYTES);
}

static struct blob end_piece(struct spool *spool)
{
    struct blob piece = {.fd = spool->fd,
                         .offset = spool->start,
                         .size_bytes = spool->end - spool->start,
                         .sha256 = digest_finish(&spool->sha256)};
    spool->start = spool->end;
    sha256_init(&spool->sha256);
    return piece;
}

struct blob spool_break(struct spool *spool)
{
    struct blob piece = end_piece(spool);
    if (piece.size_bytes)
        *APPEND(spool->pieces, spool->piece_count) = piece;
    return piece;
}

void spool_add_piece(struct spool *spool, struct blob piece)
{
    spool_break(spool);
    *APPEND(spool->pieces, spool->piece_count) = piece;
    *APPEND(spool->other_fds, spool->other_fd_count) = piece.fd;
}

struct blob spool_cut(struct spool *spool)
{
    spool->blob_start = spool->end;
    spool->medium_bytes = 0;
    if (!spool->piece_count)
        return end_piece(spool);
    spool_break(spool);
    struct blob blob = {.fd = -1,
                        .sha256 = digest_of_pieces(spool->pieces, spool->piece_count),
                        .pieces = spool->pieces,
                        .piece_count = spool->piece_count};
    for (size_t i = 0; i < blob.piece_count; i++)
        blob.size_bytes += blob.pieces[i].size_bytes;
    spool->lists = array_grow(spool->lists, spool->list_count, sizeof(void *));
    spool->lists[spool->list_count++] = TAKE(spool->pieces);
    spool->piece_count = 0;
    return blob;
}

void spool_discard(struct spool *spool)
{
    spool->end = spool->start = spool->blob_start;
    free(TAKE(spool->pieces));
    spool->piece_count = 0;
    spool->medium_bytes = 0;
    if (spool->fd >= 0)
        lseek(spool->fd, spool->start, SEEK_SET);
    sha256_init(&spool->sha256);
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    fd_cleanup(&spool->fd);
    for (size_t i = 0; i < spool->other_fd_count; i++)
        fd_cleanup(&spool->other_fds[i]);
    for (size_t i = 0; i < spool->list_count; i++)
        free(spool->lists[i]);
    free(spool->other_fds);
    free(spool->lists);
    free(spool->pieces);
    free(spool->folder);
    free(spool);
}
