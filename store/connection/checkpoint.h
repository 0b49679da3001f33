/* Private to store/: checkpoints, which copy the WAL's pages into the database file.
 *
 * Up to 3.51.2, SQLite can lose a commit if one connection restarts the WAL just as another begins a checkpoint: its
 * "WAL-reset bug" (sqlite.org/wal.html). Only a writer restarts the WAL, so every checkpoint here runs while a second
 * connection holds the write lock. SQLite's own FULL, RESTART and TRUNCATE modes would not do: when they cannot get
 * that lock, they go on without it. The checkpoint of a closing connection is safe, as it locks the whole file. */
#pragma once

#include "store/connection/db.h"

/* Replaces SQLite's automatic checkpoints. Every connection that writes to a shared database needs this. */
void checkpoint_automatically(sqlite3 *db);
/* Checkpoints now and shortens the WAL, which gives disk space back. It waits for writers, but only briefly for
 * readers; what a reader holds up is left to a later checkpoint. */
void checkpoint_and_shrink(struct store *store);
