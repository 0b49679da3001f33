/* The SQLite file and the blob folder beside it. A handle may be shared between threads. Every write is one
 * durable transaction, waits for other writers for as long as it takes, and wakes the processes that it concerns.
 * A full disk is an ERROR_TRANSIENT. */
#pragma once

#include "store/connection/ids.h"

struct store;

bool store_exists(const char *home);
/* Creates or migrates the store in `home`. It refuses one from a newer version, and does not migrate while a worker
 * of an older version is running. */
struct store *store_open(const char *home, struct error *err);
/* The same for a command that changes nothing. It also works for a user who may only read, and on a full disk: then
 * nothing in `home` is written, and a store of an older version is read through a migrated copy. */
struct store *store_open_to_read(const char *home, struct error *err);
/* Random, made with the store: 12 hex digits that mark its sandboxes. */
const char *store_id(const struct store *store);
void store_close(struct store *store);
DEFINE_OWNED(store, struct store, store_close)

/* An ERROR_INVALID unless the job exists. */
MUST_CHECK bool store_check_id(struct store *store, int64_t id, struct error *err);
