/* Private to store/: the connection, its transactions and its statements.
 *
 * A statement lives in a .sql file, under a line "-- name: NAME", is known here as SQL_NAME, and is prepared once.
 * Statements run only inside a transaction, which also holds the handle's mutex:
 *
 *     OWNED(txn) struct txn txn = {0};
 *     return txn_write(store, &txn, err) && db_run(store, SQL_forget, ARGS(INT(id, job_id)), err) &&
 *            txn_commit(&txn, err);
 */
#pragma once

#include <pthread.h>
#include <sqlite3.h>

#include "jobs/base/blob.h"
#include "jobs/base/json.h"
#include "jobs/packing/pack.h"
#include "store/connection/store.h"
#include "store/connection/wakeup.h"
#include "store/statements.h"

#define DATABASE_FILE "sandbatch.db"
/* Content that is read from the store goes to a temporary file. On a full disk, up to this much goes to memory. */
#define SPOOL_MEMORY_MAX (INT64_C(256) << 20)

enum statement {
#define X(name, file) SQL_##name,
    STATEMENTS(X)
#undef X
        STATEMENT_COUNT,
};

struct store {
    char *home;
    char *path;
    char *uri;    /* NULL unless the handle is read-only */
    bool is_copy; /* it reads a migrated temporary copy of an older database */
    char *tmp_folder;
    char *blob_folder;
    char id[13];
    bool outbox_enabled;

    pthread_mutex_t mutex; /* recursive; guards all below */
    sqlite3 *db;
    sqlite3_stmt *prepared[STATEMENT_COUNT];
    int depth;             /* how many transactions are nested */
    int64_t now_ms;        /* when the outermost transaction began */
    unsigned wakeups;      /* a bit for each kind that the commit is to send */
    json_t *checked_blobs; /* digest -> id, for the blobs that this transaction has checked or written */
    struct ids focus;      /* the jobs given to store_focus, sorted */
};

DEFINE_OWNED(connection, sqlite3, sqlite3_close)
DEFINE_OWNED(prepared, sqlite3_stmt, sqlite3_finalize)

/* Opens a connection that waits for locks for as long as it takes. */
sqlite3 *db_connect(const char *path, int flags, struct error *err);
/* A digest that changes whenever the file does. A URI has it as `stamp`, to read without locks. */
struct digest db_file_stamp(const char *path);
/* Explains the connection's last failure, and returns false. */
bool db_fail(sqlite3 *db, struct error *err);
/* Runs SQL that takes no arguments. It may be run again from the start when it meets a lock. */
MUST_CHECK bool db_exec(sqlite3 *db, const char *sql, struct error *err);
MUST_CHECK bool db_exec_named(sqlite3 *db, enum statement script, struct error *err);
/* Replaces what `copy` holds by one moment of `source`, whose writers go on meanwhile. */
MUST_CHECK bool db_copy(sqlite3 *source, sqlite3 *copy, struct error *err);
/* A statement's text, which the caller frees. */
char *db_text(enum statement statement);

/* Starts as {0}, and rolls back at the end of its scope unless it was committed. A transaction begun inside another
 * joins it, so every store_* call can be part of a larger write; after its failure the outer one must fail too. */
struct txn {
    struct store *store;
};

MUST_CHECK bool txn_read(struct store *store, struct txn *txn, struct error *err);
MUST_CHECK bool txn_write(struct store *store, struct txn *txn, struct error *err);
MUST_CHECK bool txn_commit(struct txn *txn, struct error *err);
void txn_cleanup(struct txn *txn);
/* Whether this thread is inside a transaction. */
bool txn_is_open(struct store *store);
/* Sends that wake-up once the transaction is durable. */
void txn_wake(struct store *store, enum wakeup_kind kind);

/* A value for the parameter :name. One that is not given is NULL, and so is NULL text. Text is stored as valid UTF-8.
 * Text and bytes are borrowed until the statement ends. */
struct arg {
    const char *name;
    int type;
    int64_t integer; /* or the size of bytes */
    const void *data;
};

#define INT(name, value) INT_IF(true, name, value)
#define INT_IF(condition, name, value)                                                \
    {                                                                                 \
        ":" #name, (condition) ? SQLITE_INTEGER : SQLITE_NULL, (int64_t)(value), NULL \
    }
#define TEXT(name, value)                  \
    {                                      \
        ":" #name, SQLITE_TEXT, 0, (value) \
    }
#define BYTES(name, data, size)                         \
    {                                                   \
        ":" #name, SQLITE_BLOB, (int64_t)(size), (data) \
    }
#define ARGS(...) ((const struct arg[]){__VA_ARGS__, {0}})

/* A running statement. Only one cursor at a time may be open on a given statement. */
struct cursor {
    sqlite3_stmt *statement;
    bool failed;
    struct error *err;
    struct txn txn; /* only from db_read */
};

/* `args` may be NULL. A failure here or in cursor_next sets `err` and `failed`, and ends the rows. */
struct cursor db_query(struct store *store, enum statement statement, const struct arg *args, struct error *err);
/* The same in a read transaction of its own, which ends with the cursor. */
struct cursor db_read(struct store *store, enum statement statement, const struct arg *args, struct error *err);
/* The same for a statement that the caller has prepared. */
struct cursor db_bind(sqlite3_stmt *statement, const struct arg *args, struct error *err);
bool cursor_next(struct cursor *cursor);
/* Columns of the current row, by name. Text is borrowed until the next row. */
int64_t cursor_int(const struct cursor *cursor, const char *column);
int64_t cursor_int_or(const struct cursor *cursor, const char *column, int64_t if_null);
const char *cursor_text(const struct cursor *cursor, const char *column);
struct digest cursor_digest(const struct cursor *cursor, const char *column);
/* A job's pack_* columns, as a pack that has no parts yet. */
struct pack cursor_pack(const struct cursor *cursor);
void cursor_append(const struct cursor *cursor, const char *column, struct buffer *out);
void cursor_cleanup(struct cursor *cursor);

/* Runs a statement to its end. */
MUST_CHECK bool db_run(struct store *store, enum statement statement, const struct arg *args, struct error *err);
/* The first column of the first row. Leaves *value alone if there is no row, or that is NULL. */
MUST_CHECK bool db_integer(struct store *store, enum statement statement, const struct arg *args, int64_t *value,
                           struct error *err);
/* Appends the first column of every row. */
MUST_CHECK bool db_ids(struct store *store, enum statement statement, const struct arg *args, struct ids *out,
                       struct error *err);

/* db_run, db_integer and db_ids, each as a transaction of its own. */
MUST_CHECK bool db_write(struct store *store, enum statement statement, const struct arg *args, struct error *err);
MUST_CHECK bool db_read_integer(struct store *store, enum statement statement, const struct arg *args, int64_t *value,
                                struct error *err);
MUST_CHECK bool db_read_ids(struct store *store, enum statement statement, const struct arg *args, struct ids *out,
                            struct error *err);
/* As db_read_ids, for a column of text that has no NULL. */
MUST_CHECK bool db_read_strings(struct store *store, enum statement statement, const struct arg *args,
                                struct strings *out, struct error *err);
