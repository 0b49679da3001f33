#include "store/blobs/content.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/blobs/blobs.h"

void stash_cleanup(struct stash *stash)
{
    spool_free(stash->spool);
    for (size_t i = 0; i < stash->fd_count; i++)
        fd_cleanup(&stash->fds[i]);
    free(stash->fds);
    for (size_t i = 0; i < stash->list_count; i++)
        free(stash->lists[i]);
    free(stash->lists);
    strings_cleanup(&stash->paths);
    *stash = (struct stash){0};
}

/* Opens a large blob's file, which the stash then owns. Gives a small one to the sink, and sets out->fd to -1.
 * Checks neither. */
static bool fetch(struct store *store, int64_t id, struct stash *stash, sink_fn *sink, void *context, struct blob *out,
                  struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_blob_get, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed &&
               error_as(err, CODE_DAMAGED,
                        "the content is no longer stored: gc has removed its job, or the store is damaged");
    *out = (struct blob){.fd = -1, .size_bytes = cursor_int(&row, "size"), .sha256 = cursor_digest(&row, "sha256")};
    if (digest_is_of_pieces(&out->sha256))
        return true;
    if (out->size_bytes <= BLOB_INLINE_MAX)
        return blob_read_inline(store->db, id, out, sink, context, err);
    if (!blob_open_file(store->blob_folder, out, err))
        return false;
    *APPEND(stash->fds, stash->fd_count) = out->fd;
    return true;
}

static bool open_blob(struct store *store, int64_t id, struct stash *stash, struct blob *out, struct error *err);

/* There may be more large pieces than a process may have descriptors. */
static void keep_path_only(const struct store *store, struct stash *stash, struct blob *piece)
{
    fd_cleanup(&stash->fds[--stash->fd_count]);
    strings_addf(&stash->paths, "%s/%s", store->blob_folder, piece->sha256.hex);
    piece->path = stash->paths.items[stash->paths.count - 1];
    piece->fd = -1;
}

static bool open_pieces(struct store *store, int64_t id, struct stash *stash, struct blob *joined, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    if (!db_read_ids(store, SQL_pieces_of_blob, ARGS(INT(id, id)), &ids, err))
        return false;
    struct blob *pieces = xcalloc(ids.count + 1, sizeof(*pieces));
    stash->lists = array_grow(stash->lists, stash->list_count, sizeof(void *));
    stash->lists[stash->list_count++] = pieces;
    int64_t size_bytes = 0;
    for (size_t i = 0; i < ids.count; i++) {
        size_t fd_count = stash->fd_count;
        if (ids.items[i] == id)
            return blob_damaged(joined, err);
        if (!open_blob(store, ids.items[i], stash, &pieces[i], err))
            return false;
        if (stash->fd_count > fd_count)
            keep_path_only(store, stash, &pieces[i]);
        size_bytes += pieces[i].size_bytes;
    }
    joined->pieces = pieces;
    joined->piece_count = ids.count;
    return (size_bytes == joined->size_bytes &&
            same_text(digest_of_pieces(pieces, ids.count).hex, joined->sha256.hex)) ||
           blob_damaged(joined, err);
}

/* Checks a small blob, and leaves a large one to the caller, who may hash it as part of a whole. */
static bool open_blob(struct store *store, int64_t id, struct stash *stash, struct blob *out, struct error *err)
{
    if (!stash->spool)
        stash->spool = spool_new_or_in_memory(store->tmp_folder, SPOOL_MEMORY_MAX);
    if (!fetch(store, id, stash, spool_write, stash->spool, out, err)) {
        spool_discard(stash->spool);
        return false;
    }
    if (digest_is_of_pieces(&out->sha256))
        return open_pieces(store, id, stash, out, err);
    if (out->fd >= 0)
        return true;
    struct blob stored = *out;
    *out = spool_cut(stash->spool);
    return same_text(out->sha256.hex, stored.sha256.hex) || blob_damaged(&stored, err);
}

static bool check_if_large(const struct blob *blob, struct error *err)
{
    for (size_t i = 0; i < blob->piece_count; i++) {
        if (!check_if_large(&blob->pieces[i], err))
            return false;
    }
    return blob->piece_count || blob->size_bytes <= BLOB_INLINE_MAX || blob_check_file(blob, err);
}

bool store_open_blob(struct store *store, int64_t id, struct stash *stash, struct blob *out, struct error *err)
{
    return open_blob(store, id, stash, out, err) && check_if_large(out, err);
}

/* One pass shows that the parts are intact, and that they are all there and the right ones. */
static bool check_pack(const struct pack *pack, struct error *err)
{
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    if (!pack_stream(pack, sink_to_sha256, &sha256, err))
        return false;
    if (same_text(digest_finish(&sha256).hex, pack->sha256.hex))
        return true;
    for (size_t i = 0; i < pack->part_count; i++) {
        if (!check_if_large(&pack->parts[i], err))
            return false;
    }
    return error_as(err, CODE_DAMAGED,
                    "it is damaged: its parts do not add up to its pack_sha256; submit the job again, or restore the "
                    "store from a backup");
}

static bool describe_pack(struct store *store, int64_t id, struct pack *pack, struct ids *parts, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err) || !db_ids(store, SQL_parts_of_job, ARGS(INT(job_id, id)), parts, err))
        return false;
    OWNED(cursor) struct cursor row = db_query(store, SQL_pack_of_job, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed && error_invalid(err, "job %" PRId64 " has no stored pack", id);
    *pack = cursor_pack(&row);
    return true;
}

/* Each blob is read in a transaction of its own, so that other threads get their turn. */
bool store_job_pack(struct store *store, int64_t id, struct stash *stash, struct pack *out, struct error *err)
{
    OWNED(ids) struct ids parts = {0};
    struct pack pack = {0};
    if (!describe_pack(store, id, &pack, &parts, err))
        return false;
    bool opened = true;
    for (; opened && pack.part_count < parts.count && pack.part_count < PACK_PARTS_MAX; pack.part_count++)
        opened = open_blob(store, parts.items[pack.part_count], stash, &pack.parts[pack.part_count], err);
    if (!opened || !check_pack(&pack, err))
        return error_wrap(err, "reading the pack of job %" PRId64, id);
    *out = pack;
    return true;
}

void stored_artifacts_cleanup(struct stored_artifacts *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    *list = (struct stored_artifacts){0};
}

bool store_artifacts(struct store *store, int64_t id, int64_t attempt, struct stored_artifacts *out, struct error *err)
{
    OWNED(cursor)
    struct cursor row = db_read(store, SQL_artifacts_of_attempt, ARGS(INT(id, id), INT(attempt, attempt)), err);
    while (cursor_next(&row))
        *APPEND(out->items, out->count) = (struct stored_artifact){xstrdup(cursor_text(&row, "path")),
                                                                   cursor_int(&row, "size"),
                                                                   cursor_int(&row, "blob_id"),
                                                                   cursor_int(&row, "executable"),
                                                                   id,
                                                                   attempt};
    return !row.failed;
}

bool store_open_artifact(struct store *store, const struct stored_artifact *artifact, struct stash *stash,
                         struct blob *out, struct error *err)
{
    return store_open_blob(store, artifact->blob_id, stash, out, err) || error_wrap(err, "reading %s", artifact->path);
}

bool store_stream_artifact(struct store *store, const struct stored_artifact *artifact, sink_fn *sink, void *context,
                           struct error *err)
{
    /* The sink may block for as long as it likes, so it is fed only after the transaction. */
    OWNED(stash) struct stash stash = {0};
    OWNED(buffer) struct buffer small = {0};
    struct blob blob;
    if (!fetch(store, artifact->blob_id, &stash, sink_to_buffer, &small, &blob, err))
        return error_wrap(err, "reading %s", artifact->path);
    if (blob.fd >= 0) {
        if (!blob_check_file(&blob, err))
            return error_wrap(err, "reading %s", artifact->path);
        return blob_stream(&blob, sink, context, err);
    }
    if (!same_text(digest_of(small.data, small.size).hex, blob.sha256.hex))
        return blob_damaged(&blob, err) || error_wrap(err, "reading %s", artifact->path);
    return !small.size || sink(context, small.data, small.size, err);
}
