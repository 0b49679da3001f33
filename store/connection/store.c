#include "store/connection/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "store/connection/checkpoint.h"
#include "store/connection/loss.h"
#include "store/connection/migrate.h"
#include "store/connection/permissions.h"
#include "store/connection/read_only.h"
#include "store/connection/reserve.h"

enum { APPLICATION_ID = 0x53424154 }; /* "SBAT" */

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

static bool migrate(struct store *store, const char *const *migrations, size_t count, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    int64_t version;
    /* Another process may have done it while we waited for the lock. */
    if (!txn_write(store, &txn, err) || !read_version(store, count, &version, err))
        return false;
    if (version == (int64_t)count)
        return true;
    if (version == 0 && !loss_check_blobs(store->home, err))
        return false;
    for (size_t next = (size_t)version; next < count; next++) {
        if (!db_exec(store->db, migrations[next], err))
            return error_wrap(err, "bringing the store to schema version %zu", next + 1);
    }
    OWNED_MEMORY char *stamp =
        xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %zu", APPLICATION_ID, count);
    return db_exec(store->db, stamp, err) && txn_commit(&txn, err);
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
    store->sound = json_object();
    store->mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    return store;
}

struct store *store_open_with(const char *home, const char *const *migrations, size_t count, struct error *err)
{
    OWNED(store) struct store *store = store_new(home);
    OWNED_FD int creation_lock = -1;
    store->tmp_folder = path_join(home, "tmp");
    permissions_mend(home);
    if (!permissions_allow_writing(home, err) || !make_folders(store->tmp_folder, 0700, err) ||
        !loss_check(home, &creation_lock, err) ||
        !(store->db = db_connect(store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err)) ||
        !prepare_file(store, migrations, count, err))
        return NULL;
    mkdir(store->blob_folder, 0700); /* if it fails, the first large blob says so */
    permissions_mend(home);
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
    bool opened =
        (store->uri = read_only_uri(store->path, err)) && loss_check(home, &creation_lock, err) &&
        (store->db = read_only_connect(store, err)) && read_version(store, COUNT_OF(all_migrations), &version, err) &&
        (version == COUNT_OF(all_migrations) || switch_to_migrated_copy(store, err)) && read_identity(store, err);
    return opened ? TAKE(store) : NULL;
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
    json_decref(store->sound);
    free(store->uri);
    pthread_mutex_destroy(&store->mutex);
    ids_cleanup(&store->focus);
    free(store->home);
    free(store->path);
    free(store->tmp_folder);
    free(store->blob_folder);
    free(store);
}

void ids_add(struct ids *ids, int64_t id)
{
    *APPEND(ids->items, ids->count) = id;
}

static int compare_ids(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

void ids_sort(struct ids *ids)
{
    if (!ids->count)
        return;
    qsort(ids->items, ids->count, sizeof(*ids->items), compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < ids->count; i++) {
        if (ids->items[i] != ids->items[kept - 1])
            ids->items[kept++] = ids->items[i];
    }
    ids->count = kept;
}

bool ids_contain(const struct ids *sorted, int64_t id)
{
    return sorted->count && bsearch(&id, sorted->items, sorted->count, sizeof(id), compare_ids);
}

void ids_cleanup(struct ids *ids)
{
    free(ids->items);
    *ids = (struct ids){0};
}
