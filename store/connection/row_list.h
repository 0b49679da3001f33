/* Private to store/: holds a statement's rows until its transaction has ended. Whoever takes the rows may block, as
 * a pager does, and an open read transaction would make the WAL grow for as long as that lasts. */
#pragma once

#include "store/connection/db.h"
#include "store/connection/rows.h"

/* Starts as {.folder = ...}. Many rows go to a nameless file there. */
struct row_list {
    const char *folder;
    struct strings names;
    struct buffer recent;
    struct spool *spool;
    size_t count;
    int64_t size_bytes;
};

/* Takes the cursor's rows, and stops early once it has `max_rows` or has passed `max_bytes`. */
MUST_CHECK bool row_list_fill(struct row_list *list, struct cursor *cursor, size_t max_rows, int64_t max_bytes,
                              struct error *err);
MUST_CHECK bool row_list_replay(struct row_list *list, row_fn *take, void *context, struct error *err);
void row_list_cleanup(struct row_list *list);

/* Fills the list with all of a statement's rows, in a transaction of its own. */
MUST_CHECK bool row_list_read(struct row_list *list, struct store *store, enum statement statement,
                              const struct arg *args, struct error *err);
/* The same, and then replays them. */
MUST_CHECK bool db_read_rows(struct store *store, enum statement statement, const struct arg *args, row_fn *take,
                             void *context, struct error *err);
