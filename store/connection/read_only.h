/* Private to store/: connections that write nothing to the home folder, for a user who may not or a disk that is full.
 * Such a connection can take part in SQLite's locking only if -wal and -shm exist, so our writers never remove them. */
#pragma once

#include "store/connection/db.h"

/* The URI to read the database by, which the caller frees; NULL if it cannot be read. */
char *read_only_uri(const char *path, struct error *err);
/* A nameless, writable copy of one moment of the database. */
sqlite3 *read_only_copy(sqlite3 *source, struct error *err);
/* A second connection that sees what the handle sees. */
sqlite3 *read_only_connect(struct store *store, struct error *err);
