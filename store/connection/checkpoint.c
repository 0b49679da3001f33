#include "store/connection/checkpoint.h"

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"

enum {
    WAL_PAGES_MAX = 1000, /* SQLite's own threshold */
    READER_WAIT_MS = 300, /* writers wait meanwhile */
};

/* A second connection that holds the write lock until it is closed, or NULL. */
static sqlite3 *exclude_writers(sqlite3 *db, bool wait)
{
    OWNED(connection)
    sqlite3 *guard = db_connect(sqlite3_db_filename(db, "main"), SQLITE_OPEN_READWRITE, IGNORED_ERROR);
    if (!guard)
        return NULL;
    if (!wait)
        sqlite3_busy_handler(guard, NULL, NULL);
    return sqlite3_exec(guard, "BEGIN IMMEDIATE", NULL, NULL, NULL) == SQLITE_OK ? TAKE(guard) : NULL;
}

/* True once the database file has all that is in the WAL. */
static bool checkpoint(sqlite3 *db, bool wait)
{
    OWNED(connection) sqlite3 *guard = exclude_writers(db, wait);
    const int64_t deadline_ms = clock_steady_ms() + READER_WAIT_MS;
    int pages, copied;
    while (guard && sqlite3_wal_checkpoint_v2(db, "main", SQLITE_CHECKPOINT_PASSIVE, &pages, &copied) == SQLITE_OK) {
        if (copied == pages || !wait || clock_steady_ms() > deadline_ms)
            return copied == pages;
        clock_sleep_ms(5);
    }
    return false;
}

/* If another writer has the lock already, it finds the WAL as large after its own commit. */
static int after_commit(void *unused, sqlite3 *db, const char *schema, int wal_pages)
{
    (void)unused;
    (void)schema;
    if (wal_pages >= WAL_PAGES_MAX)
        checkpoint(db, false);
    return SQLITE_OK;
}

void checkpoint_automatically(sqlite3 *db)
{
    sqlite3_wal_hook(db, after_commit, NULL);
}

void checkpoint_and_shrink(struct store *store)
{
    LOCKED(&store->mutex);
    struct error unused; /* a WAL that stays long is used again */
    if (!checkpoint(store->db, true))
        return;
    (void)!db_exec_named(store->db, SQL_shrink_wal, &unused);
    (void)!db_exec_named(store->db, SQL_settings, &unused);
}
