#include "jobs/base/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct spool {
    char *folder;
    int fd;
    int64_t start; /* of the current blob */
    int64_t end;
    int64_t memory_max_bytes;
    bool in_memory;
    struct sha256_ctx sha256;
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

bool blob_stream(const struct blob *blob, sink_fn *sink, void *context, struct error *err)
{
    char chunk[64 * 1024];
    for (int64_t done = 0; done < blob->size_bytes;) {
        size_t wanted = (size_t)min64(blob->size_bytes - done, sizeof(chunk));
        ssize_t got = TEMP_FAILURE_RETRY(pread(blob->fd, chunk, wanted, blob->offset + done));
        if (got < 0)
            return error_errno(err, "cannot read the content %.12s", blob->sha256.hex);
        if (got == 0)
            return error_as(err, CODE_DAMAGED, "the content %.12s is cut short; restore it from a backup",
                            blob->sha256.hex);
        if (!sink(context, chunk, (size_t)got, err))
            return false;
        done += got;
    }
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
    struct error ignored;
    OWNED_FD int fd = memfd_create("spool", MFD_CLOEXEC);
    if (fd < 0 || !blob_stream(&(struct blob){.fd = spool->fd, .size_bytes = spool->end}, sink_to_fd, &fd, &ignored))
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
    if (over || errno == ENOSPC || errno == EDQUOT)
        return error_as(err, CODE_DISK_FULL, "the disk that holds %s is full; free some space and try again",
                        spool->folder);
    return error_errno(err, "cannot write a temporary file in %s", spool->folder);
}

bool spool_write(void *context, const void *data, size_t size, struct error *err)
{
    struct spool *spool = context;
    if (!append(spool, data, size, err) && !(spool_move_to_memory(spool) && append(spool, data, size, err)))
        return false;
    spool->end += (int64_t)size;
    return sink_to_sha256(&spool->sha256, data, size, err);
}

struct blob spool_cut(struct spool *spool)
{
    struct blob blob = {spool->fd, spool->start, spool->end - spool->start, digest_finish(&spool->sha256)};
    spool->start = spool->end;
    sha256_init(&spool->sha256);
    return blob;
}

void spool_discard(struct spool *spool)
{
    spool->end = spool->start;
    if (spool->fd >= 0)
        lseek(spool->fd, spool->start, SEEK_SET);
    sha256_init(&spool->sha256);
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    fd_cleanup(&spool->fd);
    free(spool->folder);
    free(spool);
}
