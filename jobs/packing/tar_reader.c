#include "jobs/packing/tar_reader.h"

#include <errno.h>

enum { CHUNK_BYTES = 256 * 1024 };

static la_ssize_t next_chunk(struct archive *tar, void *context, const void **data)
{
    struct tar_reader *reader = context;
    struct error err;
    buffer_resize(&reader->chunk, 0);
    if (!blob_stream_range(&reader->blob, reader->offset, CHUNK_BYTES, sink_to_buffer, &reader->chunk, &err)) {
        archive_set_error(tar, EIO, "%s", err.message);
        return ARCHIVE_FATAL;
    }
    reader->offset += (int64_t)reader->chunk.size;
    *data = reader->chunk.data;
    return (la_ssize_t)reader->chunk.size;
}

bool tar_reader_open(struct tar_reader *reader, const struct blob *blob)
{
    reader->blob = *blob;
    reader->tar = archive_read_new();
    archive_read_support_format_tar(reader->tar);
    archive_read_support_format_empty(reader->tar);
    return archive_read_open(reader->tar, reader, NULL, next_chunk, NULL) == ARCHIVE_OK;
}

bool tar_reader_next(struct tar_reader *reader)
{
    if (!reader->tar)
        reader->failed = !tar_reader_open(reader, &reader->blob);
    if (reader->failed)
        return false;
    const int status = archive_read_next_header(reader->tar, &reader->entry);
    if (status == ARCHIVE_EOF)
        return false;
    /* A name outside ASCII draws a warning in the C locale, and keeps its bytes. */
    reader->failed = (status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(reader->entry);
    return !reader->failed;
}

bool tar_reader_check(const struct tar_reader *reader, const char *what, struct error *err)
{
    if (!reader->failed)
        return true;
    const char *cause = archive_error_string(reader->tar);
    return error_as(err, CODE_DAMAGED, "cannot read %s: %s", what, cause ? cause : "a name is missing");
}

void tar_reader_cleanup(struct tar_reader *reader)
{
    if (reader->tar)
        archive_read_free(TAKE(reader->tar));
    buffer_cleanup(&reader->chunk);
}
