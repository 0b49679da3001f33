/* Reads a tar that is a blob. Names come as the bytes that were packed. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "jobs/base/blob.h"

/* Starts as {0}, and must stay where it is while it is open. */
struct tar_reader {
    struct archive *tar;
    struct blob blob;
    int64_t offset;
    struct buffer chunk;
};

/* On failure, and after any later one, archive_error_string says why. */
MUST_CHECK bool tar_reader_open(struct tar_reader *reader, const struct blob *blob);
void tar_reader_cleanup(struct tar_reader *reader);
