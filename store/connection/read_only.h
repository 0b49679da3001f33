/* Private to store/: connections that write nothing to the home folder, for a user who may not or a disk that is full.
 * SQLite reads a WAL database so only where -wal and -shm exist, which is why a writer leaves them there. */
#pragma once

#include "store/connection/db.h"

/* The URI to read the database by, which the caller frees; NULL if it cannot be read. */
char *read_only_uri(const char *path, struct error *err);
/* True if this connection reads without locks, and a writer has since changed the file under it. */
bool read_only_outdated(sqlite3 *db);
/* A nameless, writable copy of one moment of the database. */
sqlite3 *read_only_copy(sqlite3 *source, struct error *err);
/* A second connection that sees what the handle sees. */
sqlite3 *read_only_connect(struct store *store, struct error *err);
