/* Two readers in a row, as libarchive shows no bytes between its decompressor and its tar parser. */
#include "runtimes/images/tar_input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static la_ssize_t read_stored(struct archive *archive, void *context, const void **data)
{
    struct tar_input *input = context;
    ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, input->chunk, sizeof(input->chunk)));
    if (got < 0)
        archive_set_error(archive, errno, "%s", strerror(errno));
    else
        sha256_update(&input->stored, (size_t)got, (const uint8_t *)input->chunk);
    *data = input->chunk;
    return got;
}

static la_ssize_t read_plain(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct tar_input *input = context;
    if (archive_format(input->decompressor) == ARCHIVE_FORMAT_EMPTY)
        return 0;
    size_t size = 0;
    la_int64_t offset;
    int status = archive_read_data_block(input->decompressor, data, &size, &offset);
    if (status != ARCHIVE_OK)
        return status == ARCHIVE_EOF ? 0 : -1;
    sha256_update(&input->plain, size, *data);
    input->left_bytes -= (int64_t)size;
    input->too_large = input->left_bytes < 0;
    return input->too_large ? -1 : (la_ssize_t)size;
}

struct tar_input *tar_input_open(int fd, int64_t max_bytes, struct error *err)
{
    OWNED(tar_input) struct tar_input *input = xcalloc(1, sizeof(*input));
    input->fd = fd;
    input->left_bytes = max_bytes;
    sha256_init(&input->stored);
    sha256_init(&input->plain);
    input->decompressor = archive_read_new();
    input->archive = archive_read_new();
    if (!input->decompressor || !input->archive)
        abort(); /* out of memory */
    archive_read_support_filter_gzip(input->decompressor);
    archive_read_support_filter_zstd(input->decompressor);
    archive_read_support_filter_xz(input->decompressor);
    archive_read_support_filter_bzip2(input->decompressor);
    archive_read_support_format_raw(input->decompressor);
    archive_read_support_format_empty(input->decompressor);
    archive_read_support_format_tar(input->archive);
    archive_read_support_format_empty(input->archive);

    struct archive_entry *whole;
    if (archive_read_open(input->decompressor, input, NULL, read_stored, NULL) != ARCHIVE_OK ||
        archive_read_next_header(input->decompressor, &whole) < ARCHIVE_OK ||
        archive_read_open(input->archive, input, NULL, read_plain, NULL) != ARCHIVE_OK) {
        tar_input_failure(input, err);
        return NULL;
    }
    return TAKE(input);
}

bool tar_input_failure(const struct tar_input *input, struct error *err)
{
    if (input->too_large)
        return error_invalid(err, "it unpacks to more than `max_image_size` in config.yaml allows");
    const char *cause = archive_error_string(input->decompressor);
    cause = cause ? cause : archive_error_string(input->archive);
    return error_invalid(err, "it is truncated, damaged or not a tar archive (%s)", cause ? cause : "unreadable");
}

bool tar_input_finish(struct tar_input *input, struct tar_digests *digests, struct error *err)
{
    const void *data;
    la_ssize_t got;
    while ((got = read_plain(input->archive, input, &data)) > 0)
        continue;
    if (got < 0)
        return tar_input_failure(input, err);
    if (!fd_stream(input->fd, sink_to_sha256, &input->stored, err))
        return false;
    *digests = (struct tar_digests){digest_finish(&input->stored), digest_finish(&input->plain)};
    return true;
}

void tar_input_close(struct tar_input *input)
{
    if (!input)
        return;
    archive_read_free(input->archive);
    archive_read_free(input->decompressor);
    free(input);
}
