/* Writes the parts of packs, one after another, to one spool (a temporary file). Owners and times are fixed, so the
 * same members always give the same bytes. */
#pragma once

#include "jobs/base/blob.h"

struct tar;

struct tar *tar_new(const char *tmp_folder);
const char *tar_tmp_folder(const struct tar *tar);
/* Starts a part. `whole` is the hash of the pack so far, which then sees every byte of the part. */
void tar_begin(struct tar *tar, struct sha256_ctx *whole);
/* Brings that hash up to date. */
MUST_CHECK bool tar_flush(struct tar *tar, struct error *err);
MUST_CHECK bool tar_add_folder(struct tar *tar, const char *path, struct error *err);
MUST_CHECK bool tar_add_link(struct tar *tar, const char *path, const char *target, struct error *err);

/* A header states its file's size, which is known only after sanitising; so content is staged first, in memory or on
 * disk. The context is the tar. */
sink_fn tar_stage;
int64_t tar_staged_bytes(const struct tar *tar);
/* Both leave the stage empty. */
MUST_CHECK bool tar_add_staged(struct tar *tar, const char *path, bool executable, struct error *err);
void tar_drop_staged(struct tar *tar);

/* Adds a file whose content the store has, with no copy, and takes its descriptor. It is not even read if the caller
 * knows what the hash of the pack will be after it. */
MUST_CHECK bool tar_add_stored(struct tar *tar, const char *path, bool executable, struct blob content,
                               const struct sha256_ctx *whole_after, struct error *err);
/* The content of the file that was added last, if that is a piece of its own; else an empty blob. */
struct blob tar_last_piece(const struct tar *tar);

/* Ends the part, which stays valid until the tar is freed. It may be empty. */
MUST_CHECK bool tar_cut(struct tar *tar, struct blob *part, struct error *err);
void tar_free(struct tar *tar);
