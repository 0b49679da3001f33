/* Reads a tar, plain or compressed, and takes its digests on the way. */
#pragma once

#include <archive.h>

#include "jobs/base/blob.h"

struct tar_digests {
    struct digest stored; /* of the bytes as they came */
    struct digest plain;  /* of the tar itself */
};

/* `archive` gives the entries. It reads from the struct, which therefore must not move. */
struct tar_input {
    struct archive *archive;
    struct archive *decompressor;
    int fd;
    int64_t left_bytes;
    bool too_large;
    struct sha256_ctx stored, plain;
    char chunk[64 * 1024];
};

/* Borrows `fd`. Reading fails, with `too_large` set, once the plain tar passes `max_bytes`. */
struct tar_input *tar_input_open(int fd, int64_t max_bytes, struct error *err);
/* The ERROR_INVALID for a failed call on `archive`. */
bool tar_input_failure(const struct tar_input *input, struct error *err);
/* Reads what follows the last entry, which counts towards the digests. */
MUST_CHECK bool tar_input_finish(struct tar_input *input, struct tar_digests *digests, struct error *err);
void tar_input_close(struct tar_input *input);
DEFINE_OWNED(tar_input, struct tar_input, tar_input_close)
