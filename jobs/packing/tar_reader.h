/* Reads a tar that is a blob. Names come as the bytes that were packed. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "jobs/base/blob.h"

/* To visit each member, start as {.blob = ...}, call tar_reader_next until it is false, and then tar_reader_check. The
 * struct must not move once it is open. */
struct tar_reader {
    struct blob blob;
    struct archive *tar;
    struct archive_entry *entry; /* the current member */
    bool failed;
    int64_t offset;
    struct buffer chunk;
};

/* Moves to the next member, and opens the tar at the first call. False at the end, and after a failure. */
bool tar_reader_next(struct tar_reader *reader);
/* Fails with CODE_DAMAGED if tar_reader_next has failed. `what` names the tar in the message, such as "the pack". */
MUST_CHECK bool tar_reader_check(const struct tar_reader *reader, const char *what, struct error *err);
/* For a caller that reads `tar` with libarchive itself. After a failure, archive_error_string says why. */
MUST_CHECK bool tar_reader_open(struct tar_reader *reader, const struct blob *blob);
void tar_reader_cleanup(struct tar_reader *reader);
