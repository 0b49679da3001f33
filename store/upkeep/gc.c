/* gc removes expired jobs, then the content that no job uses any more, and then gives the free pages back to the disk.
 * It finds its candidates without the write lock, and removes them in short transactions, so that workers go on. */
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "store/blobs/blobs.h"
#include "store/connection/checkpoint.h"
#include "store/upkeep/upkeep.h"

enum {
    JOBS_PER_BATCH = 500,
    BLOBS_PER_BATCH = 64,
    FAILURES_MAX = 6, /* in a row; by then a batch is down to one */
    PAUSE_MS = 12,    /* longer than a waiting writer sleeps */
};

static bool find_expired(struct store *store, const struct retention *retention, struct ids *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    int64_t cutoff_id = 0;
    return txn_read(store, &txn, err) &&
           (retention->keep < 0 ||
            db_integer(store, SQL_gc_cutoff_id, ARGS(INT(keep, retention->keep)), &cutoff_id, err)) &&
           db_ids(store, SQL_gc_expired,
                  ARGS(INT_IF(retention->older_than_ms >= 0, before_ms, store->now_ms - retention->older_than_ms),
                       INT(cutoff_id, cutoff_id)),
                  out, err);
}

static bool remove_jobs(struct store *store, const char *candidates, int64_t *count, struct error *err)
{
    static const enum statement steps[] = {SQL_gc_release_keys, SQL_gc_attempts, SQL_gc_artifacts, SQL_gc_findings,
                                           SQL_gc_events,       SQL_gc_parts,    SQL_gc_needs,     SQL_gc_setups,
                                           SQL_gc_outbox,       SQL_gc_jobs};
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids unused = {0};
    if (!txn_write(store, &txn, err) ||
        !db_ids(store, SQL_gc_unused, ARGS(TEXT(ids, candidates), INT(outbox_enabled, store->outbox_enabled)), &unused,
                err))
        return false;
    OWNED_MEMORY char *list = ids_json(unused.items, unused.count);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (!db_run(store, steps[i], ARGS(TEXT(ids, list)), err))
            return false;
    }
    if (!txn_commit(&txn, err))
        return false;
    *count += (int64_t)unused.count;
    return true;
}

static bool remove_blobs(struct store *store, const char *candidates, int64_t *count, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err) || !db_run(store, SQL_gc_blobs, ARGS(TEXT(ids, candidates)), err))
        return false;
    int removed = sqlite3_changes(store->db);
    if (!txn_commit(&txn, err))
        return false;
    *count += removed;
    return true;
}

typedef bool remove_fn(struct store *store, const char *candidates, int64_t *count, struct error *err);

static void let_writers_in(int64_t *since_ms)
{
    if (clock_steady_ms() - *since_ms < 8 * PAUSE_MS)
        return;
    clock_sleep_ms(PAUSE_MS);
    *since_ms = clock_steady_ms();
}

/* The candidates were found without the write lock, so each batch checks its own again. A batch that meets a
 * full disk is tried again with an empty WAL, and smaller.  */
static bool in_batches(struct store *store, const struct ids *ids, size_t size, remove_fn *remove, int64_t *count,
                       struct error *err)
{
    int64_t since_ms = clock_steady_ms();
    for (size_t done = 0, failures = 0; done < ids->count;) {
        OWNED_MEMORY char *list = ids_json(ids->items + done, ids->count - done < size ? ids->count - done : size);
        if (remove(store, list, count, err)) {
            done += size;
            failures = 0;
        } else if (err->kind == ERROR_TRANSIENT && ++failures <= FAILURES_MAX) {
            checkpoint_and_shrink(store);
            size = failures > 1 ? (size + 3) / 4 : size;
        } else {
            return false;
        }
        let_writers_in(&since_ms);
    }
    return true;
}

/* Holds the write lock, so that no submission can come to rely on the file meanwhile. */
static bool sweep_file(struct store *store, const char *name, int64_t *freed_bytes, struct error *err)
{
    OWNED_MEMORY char *path = path_join(store->blob_folder, name);
    OWNED(txn) struct txn txn = {0};
    int64_t id = 0;
    struct stat file;
    if (!txn_write(store, &txn, err) || !db_integer(store, SQL_blob_find, ARGS(TEXT(sha256, name)), &id, err))
        return false;
    if (id || lstat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return true;
    if (starts_with(name, "partial-") && file.st_mtime * SECOND_MS > store->now_ms - HOUR_MS)
        return true;
    *freed_bytes += file.st_size;
    return unlink(path) == 0 || error_errno(err, "cannot remove %s", path);
}

static bool sweep_files(struct store *store, int64_t *freed_bytes, struct error *err)
{
    OWNED_FD int lock = blobs_lock(store, LOCK_EX, err);
    OWNED(strings) struct strings names = {0};
    if (lock < 0 || !folder_list(store->blob_folder, &names, err))
        return false;
    int64_t since_ms = clock_steady_ms();
    for (size_t i = 0; i < names.count; i++) {
        if (!sweep_file(store, names.items[i], freed_bytes, err))
            return false;
        let_writers_in(&since_ms);
    }
    return true;
}

/* Tries once more after a full disk, with an empty WAL. */
static bool write_with_retry(struct store *store, enum statement statement, const struct arg *args, struct error *err)
{
    if (db_write(store, statement, args, err))
        return true;
    checkpoint_and_shrink(store);
    return err->kind == ERROR_TRANSIENT && db_write(store, statement, args, err);
}

static bool vacuum(struct store *store, struct error *err)
{
    int64_t since_ms = clock_steady_ms();
    for (int64_t pages = 0, before = INT64_MAX;; before = pages) {
        if (!db_read_integer(store, SQL_free_pages, NULL, &pages, err))
            return false;
        if (!pages || pages == before)
            return true;
        if (!write_with_retry(store, SQL_vacuum_some, NULL, err))
            return false;
        let_writers_in(&since_ms);
    }
}

static bool remove_state_versions(struct store *store, const struct retention *retention, struct error *err)
{
    const struct arg *args =
        ARGS(INT_IF(retention->older_than_ms >= 0, before_ms, clock_now_ms() - retention->older_than_ms));
    return write_with_retry(store, SQL_gc_state_versions, args, err);
}

static bool remove_orphans(struct store *store, int64_t *count, struct error *err)
{
    /* Removing joined blobs makes orphans of their pieces. */
    for (int pass = 0; pass < 2; pass++) {
        OWNED(ids) struct ids orphans = {0};
        if (!db_read_ids(store, SQL_gc_orphan_blobs, NULL, &orphans, err) ||
            !in_batches(store, &orphans, BLOBS_PER_BATCH, remove_blobs, count, err))
            return false;
    }
    return true;
}

static bool reclaim(struct store *store, struct gc_report *report, struct error *err)
{
    if (!remove_orphans(store, &report->blobs, err) || !sweep_files(store, &report->freed_bytes, err))
        return false;
    if (report->jobs &&
        (!write_with_retry(store, SQL_gc_policies, NULL, err) || !write_with_retry(store, SQL_gc_sandboxes, NULL, err)))
        return false;
    return vacuum(store, err);
}

/* Adds to `gone` the candidates that nothing would use once the jobs in `gone` were removed. */
static bool add_unused(struct store *store, const struct ids *candidates, struct ids *gone, struct error *err)
{
    OWNED_MEMORY char *list = ids_json(candidates->items, candidates->count);
    OWNED_MEMORY char *gone_list = ids_json(gone->items, gone->count);
    return db_read_ids(store, SQL_gc_unused,
                       ARGS(TEXT(ids, list), TEXT(gone, gone_list), INT(outbox_enabled, store->outbox_enabled)), gone,
                       err);
}

static bool count_jobs(struct store *store, const struct ids *expired, int64_t *count, struct error *err)
{
    OWNED(ids) struct ids setups = {0};
    OWNED(ids) struct ids gone = {0};
    if (!add_unused(store, expired, &gone, err) || !db_read_ids(store, SQL_gc_setup_jobs, NULL, &setups, err))
        return false;
    for (size_t count_before = SIZE_MAX; count_before != gone.count;) {
        count_before = gone.count;
        if (!add_unused(store, &setups, &gone, err))
            return false;
        ids_sort(&gone);
    }
    *count = (int64_t)gone.count;
    return true;
}

bool store_gc(struct store *store, const struct retention *retention, struct gc_report *report, struct error *err)
{
    *report = (struct gc_report){0};
    OWNED(ids) struct ids expired = {0};
    if (!find_expired(store, retention, &expired, err))
        return false;
    if (retention->dry_run)
        return count_jobs(store, &expired, &report->jobs, err);

    /* A submission that met a full disk may have left files, and deleting rows needs room. */
    if (!sweep_files(store, &report->freed_bytes, err))
        return false;
    int64_t before_bytes = 0, after_bytes = 0;
    if (!db_read_integer(store, SQL_database_bytes, NULL, &before_bytes, err) ||
        !in_batches(store, &expired, JOBS_PER_BATCH, remove_jobs, &report->jobs, err))
        return false;
    /* Set-ups go at any age, once the jobs that used them are gone. Each round frees the next one of a chain. */
    for (int64_t removed_before = -1; removed_before != report->jobs;) {
        OWNED(ids) struct ids setups = {0};
        removed_before = report->jobs;
        if (!db_read_ids(store, SQL_gc_setup_jobs, NULL, &setups, err) ||
            !in_batches(store, &setups, JOBS_PER_BATCH, remove_jobs, &report->jobs, err))
            return false;
    }
    if (!remove_state_versions(store, retention, err) || !reclaim(store, report, err) ||
        !db_read_integer(store, SQL_database_bytes, NULL, &after_bytes, err))
        return false;
    checkpoint_and_shrink(store);
    report->freed_bytes += max64(before_bytes - after_bytes, 0);
    return true;
}
