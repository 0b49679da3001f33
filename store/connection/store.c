#include "store/connection/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "jobs/base/clock.h"
#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "store/connection/checkpoint.h"
#include "store/connection/loss.h"
#include "store/connection/migrate.h"
#include "store/connection/permissions.h"
#include "store/connection/read_only.h"
#include "store/connection/reserve.h"

enum { APPLICATION_ID = 0x53424154 }; /* "SBAT" */
#define OLDER_WORKER_WAIT_MS (3 * SECOND_MS)

MIGRATIONS(EMBEDDED)

#define X(name) embedded_##name,
static const char *const all_migrations[] = {MIGRATIONS(X)};
#undef X

/* Fails for a file that this version must not write to. */
static bool read_version(struct store *store, size_t newest, int64_t *version, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    int64_t application = 0, tables = 0;
    if (!txn_read(store, &txn, err) || !db_integer(store, SQL_application_id, NULL, &application, err) ||
        !db_integer(store, SQL_version, NULL, version, err))
        return false;
    if (!application && !db_integer(store, SQL_table_count, NULL, &tables, err))
        return false;
    if (*version < 0 || (application != APPLICATION_ID && (application || tables || *version)))
        return error_set(err, "%s is another program's database; choose another --home", store->path);
    if (*version > (int64_t)newest)
        return error_as(err, CODE_STORE_TOO_NEW,
                        "%s was made by a newer sandbatch (schema version %" PRId64 ", and this one knows up to %zu); "
                        "upgrade sandbatch, or choose another --home",
                        store->path, *version, newest);
    return true;
}

/* Every worker locks a folder in run/owners. One of this version would have migrated the store before it did that, so
 * while the store is older, a live one is older too. Gives its name, which starts with its process id, or NULL. */
static char *find_live_worker(const char *home)
{
    OWNED_MEMORY char *owners = path_join(home, "run/owners");
    OWNED(strings) struct strings names = {0};
    folder_list(owners, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *folder = path_join(owners, names.items[i]);
        if (folder_is_locked(folder))
            return xstrdup(names.items[i]);
    }
    return NULL;
}

static bool apply_migrations(struct store *store, const char *const *migrations, size_t done, size_t count,
                             struct error *err)
{
    if (done == 0 && !loss_check_blobs(store->home, err))
        return false;
    for (size_t next = done; next < count; next++) {
        if (!db_exec(store->db, migrations[next], err))
            return error_wrap(err, "bringing the store to schema version %zu", next + 1);
    }
    OWNED_MEMORY char *stamp =
        xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %zu", APPLICATION_ID, count);
    return db_exec(store->db, stamp, err);
}

/* An older worker would misread the migrated store. While it waits for one to end, this holds no lock. */
static bool migrate(struct store *store, const char *const *migrations, size_t count, struct error *err)
{
    for (const int64_t deadline_ms = clock_steady_ms() + OLDER_WORKER_WAIT_MS;; clock_sleep_ms(100)) {
        OWNED(txn) struct txn txn = {0};
        int64_t version;
        if (!txn_write(store, &txn, err) || !read_version(store, count, &version, err))
            return false;
        if (version == (int64_t)count)
            return true; /* another process has migrated it meanwhile */
        OWNED_MEMORY char *worker = store->is_copy ? NULL : find_live_worker(store->home);
        if (!worker)
            return apply_migrations(store, migrations, (size_t)version, count, err) && txn_commit(&txn, err);
        if (clock_steady_ms() > deadline_ms)
            return error_set(err,
                             "the store in %s has to be upgraded, but a worker of an older sandbatch is using it "
                             "(process %ld); stop that worker, and try again. Nothing was changed",
                             store->home, strtol(worker, NULL, 10));
    }
}

static bool read_identity(struct store *store, struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_identity, NULL, err);
    if (!cursor_next(&row))
        return !row.failed && error_set(err, "%s has lost its identity row; restore it from a backup", store->path);
    snprintf(store->id, sizeof(store->id), "%s", cursor_text(&row, "id"));
    return true;
}

static bool prepare_file(struct store *store, const char *const *migrations, size_t count, struct error *err)
{
    /* Closing would otherwise fold the WAL into a file that we have refused. */
    OWNED_MEMORY char *wal = xasprintf("%s-wal", store->path);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, (int)file_exists(wal), NULL);
    int64_t version;
    if (!read_version(store, count, &version, err))
        return false;
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    checkpoint_automatically(store->db);

    /* Readers who may not write cannot make -wal and -shm, so those stay. The WAL is emptied all the same. */
    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    if (!db_exec_named(store->db, SQL_settings, err) ||
        (version == 0 && !db_exec_named(store->db, SQL_file_format, err)) ||
        !db_exec_named(store->db, SQL_use_wal, err))
        return false;
    if (version < (int64_t)count) {
        if (!migrate(store, migrations, count, err))
            return false;
        store_reserve_make(store->home);
    }
    if (version == 0)
        readers_inherit(store->home);
    return read_identity(store, err);
}

static struct store *store_new(const char *home)
{
    struct store *store = xcalloc(1, sizeof(*store));
    store->home = xstrdup(home);
    store->path = path_join(home, DATABASE_FILE);
    store->blob_folder = path_join(home, BLOB_FOLDER);
    store->checked_blobs = json_object();
    store->mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    return store;
}

struct store *store_open_with(const char *home, const char *const *migrations, size_t count, struct error *err)
{
    OWNED(store) struct store *store = store_new(home);
    OWNED_FD int creation_lock = -1;
    store->tmp_folder = path_join(home, "tmp");
    permissions_follow_database(home);
    if (!permissions_allow_writing(home, err) || !make_folders(store->tmp_folder, 0700, err) ||
        !loss_check(home, &creation_lock, err))
        return NULL;
    store->db = db_connect(store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err);
    if (!store->db || !prepare_file(store, migrations, count, err))
        return NULL;
    mkdir(store->blob_folder, 0700); /* if it fails, the first large blob says so */
    permissions_follow_database(home);
    readers_admit_to_blobs(home);
    return TAKE(store);
}

bool store_exists(const char *home)
{
    OWNED_MEMORY char *path = path_join(home, DATABASE_FILE);
    return file_exists(path);
}

struct store *store_open(const char *home, struct error *err)
{
    return store_open_with(home, all_migrations, COUNT_OF(all_migrations), err);
}

static void disconnect(struct store *store)
{
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(TAKE(store->prepared[i]));
    sqlite3_close(TAKE(store->db));
}

static bool switch_to_migrated_copy(struct store *store, struct error *err)
{
    sqlite3 *copy = read_only_copy(store->db, err);
    if (!copy)
        return error_wrap(err, "reading a store of an older version, through a temporary copy");
    disconnect(store);
    store->db = copy;
    store->is_copy = true;
    return migrate(store, all_migrations, COUNT_OF(all_migrations), err);
}

static struct store *open_without_writing(const char *home, struct error *err)
{
    OWNED(store) struct store *store = store_new(home);
    OWNED_FD int creation_lock = -1;
    int64_t version;
    const char *tmp_folder = getenv("TMPDIR");
    store->tmp_folder = xstrdup(tmp_folder && *tmp_folder ? tmp_folder : "/tmp");
    store->uri = read_only_uri(store->path, err);
    if (!store->uri || !loss_check(home, &creation_lock, err))
        return NULL;
    store->db = read_only_connect(store, err);
    if (!store->db || !read_version(store, COUNT_OF(all_migrations), &version, err))
        return NULL;
    if (version < (int64_t)COUNT_OF(all_migrations) && !switch_to_migrated_copy(store, err))
        return NULL;
    return read_identity(store, err) ? TAKE(store) : NULL;
}

struct store *store_open_to_read(const char *home, struct error *err)
{
    struct error why_not;
    struct store *store = store_open(home, &why_not);
    bool writable = store || permissions_allow_writing(home, err);
    if (!store && (!writable || why_not.kind == ERROR_TRANSIENT || !store_free_bytes(home)))
        store = open_without_writing(home, err);
    if (!store && writable)
        *err = why_not;
    return store;
}

const char *store_id(const struct store *store)
{
    return store->id;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    disconnect(store);
    json_decref(store->checked_blobs);
    free(store->uri);
    pthread_mutex_destroy(&store->mutex);
    ids_cleanup(&store->focus);
    free(store->home);
    free(store->path);
    free(store->tmp_folder);
    free(store->blob_folder);
    free(store);
}
