/* Private to store/: writes content, once for each digest. Up to BLOB_INLINE_MAX it is in the database. Above that
 * it is a file, which is durable before the row that names it. gc removes a file only while it holds the write lock
 * and sees no row, so a file that blob_put has seen in a transaction stays. */
#pragma once

#include "jobs/base/units.h"
#include "jobs/packing/pack.h"
#include "store/connection/db.h"

#define BLOB_INLINE_MAX (8 * MIB)

/* Writes a large blob's file in `folder`, unless it is there. Call it before the transaction, so that other writers
 * need not wait for the copy. */
MUST_CHECK bool blob_stage(const char *folder, const struct blob *blob, struct error *err);
MUST_CHECK bool pack_stage(struct store *store, const struct pack *pack, struct error *err);

/* These need a write transaction. */
MUST_CHECK bool blob_put(struct store *store, const struct blob *blob, int64_t *id, struct error *err);
MUST_CHECK bool pack_put(struct store *store, int64_t job_id, const struct pack *pack, struct error *err);

/* flock() on the blob folder: shared while a backup copies files, exclusive while gc removes them. Gives a
 * descriptor to close, or -1. */
int blobs_lock(struct store *store, int operation, struct error *err);
/* Opens the file of a large blob, given its size and digest. The caller closes blob->fd. */
MUST_CHECK bool blob_open_file(const char *folder, struct blob *blob, struct error *err);
/* blob_stream, which then fails unless the content matched its digest. */
MUST_CHECK bool blob_stream_checked(const struct blob *blob, sink_fn *sink, void *context, struct error *err);
/* fsync, for a file or a folder. */
MUST_CHECK bool path_sync(const char *path, struct error *err);
/* error_errno for a failed write in `folder`, with a full disk as an ERROR_TRANSIENT. */
bool write_failed(const char *folder, struct error *err);

DEFINE_OWNED(blob_handle, sqlite3_blob, sqlite3_blob_close)
