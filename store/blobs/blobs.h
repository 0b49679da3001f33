/* Private to store/: writes content, once for each digest. Up to BLOB_INLINE_MAX it is in the database. Above that
 * it is a file, which is durable before the row that names it. gc removes a file only while it holds the write lock
 * and sees no row, so a file that blob_put has seen in a transaction stays. A blob of joined pieces has
 * no content of its own, and rows in `piece` instead. */
#pragma once

#include "jobs/base/units.h"
#include "jobs/packing/pack.h"
#include "store/connection/db.h"

/* Writes the files of large blobs before the transaction, so that other writers need not wait for the copies. A file
 * that is there is compared with the content, and repaired. Starts as {store}. */
struct staging {
    struct store *store;
    json_t *done; /* the set of digests */
};

MUST_CHECK bool blob_stage(struct staging *staging, const struct blob *blob, struct error *err);
MUST_CHECK bool pack_stage(struct staging *staging, const struct pack *pack, struct error *err);
void staging_cleanup(struct staging *staging);
/* Writes a large blob's file in the blob folder of `home`, durably, unless one of that name is there. */
MUST_CHECK bool blob_write_file(const char *home, const struct blob *blob, struct error *err);

/* How much more of the disk the blob will take at the most. What goes into the database is in the WAL too. */
int64_t blob_room_bytes(const struct store *store, const struct blob *blob);
/* Fails for a large write that would fill the disk. Trying it would leave no room for anything else. */
MUST_CHECK bool room_check(const struct store *store, int64_t size_bytes, struct error *err);

/* These need a write transaction. A damaged copy in the database is repaired. */
MUST_CHECK bool blob_put(struct store *store, const struct blob *blob, int64_t *id, struct error *err);
MUST_CHECK bool pack_put(struct store *store, int64_t job_id, const struct pack *pack, struct error *err);

/* flock() on the blob folder: shared while a backup copies files, exclusive while gc removes them. Gives a
 * descriptor to close, or -1. */
int blobs_lock(struct store *store, int operation, struct error *err);
/* Opens the file of a large blob, given its size and digest. The caller closes blob->fd. */
MUST_CHECK bool blob_open_file(const char *folder, struct blob *blob, struct error *err);
/* Streams a blob that is in the database, given its size, and leaves checking it to the caller. */
MUST_CHECK bool blob_read_inline(sqlite3 *db, int64_t id, const struct blob *blob, sink_fn *sink, void *context,
                                 struct error *err);
/* Each fails unless the content matches its digest. */
MUST_CHECK bool blob_check_inline(sqlite3 *db, int64_t id, const struct blob *blob, struct error *err);
MUST_CHECK bool blob_check_file(const struct blob *blob, struct error *err);
/* Sets the error for content that does not match its digest, and returns false. */
bool blob_damaged(const struct blob *blob, struct error *err);
/* fsync, for a file or a folder. */
MUST_CHECK bool path_sync(const char *path, struct error *err);

DEFINE_OWNED(blob_handle, sqlite3_blob, sqlite3_blob_close)
