/* Runs someone's SQL on the store. It cannot change the store, or read or write any other file. */
#pragma once

#include "jobs/base/buffer.h"
#include "store/connection/rows.h"
#include "store/connection/store.h"

struct query {
    const char *sql; /* one statement */
    /* With a scope ("" for the jobs that have none), the views hold only its jobs. */
    const char *scope;
    /* The tables behind the views can be read too. For whoever can open the store's file anyway; a scope overrules it.
     */
    bool private_tables;
    /* Each is 0 for no limit. Rows stop at max_rows or max_bytes, with `truncated` set. Running out of
     * time is an error, and with max_bytes so is a single value above 64 MiB. */
    size_t max_rows;
    int64_t max_bytes;
    int64_t timeout_ms;
    /* Bounds all of SQLite in this process while the query runs, so it suits only one that does nothing else. */
    int64_t max_heap_bytes;
};

/* Starts as {0}. */
struct query_result {
    struct strings columns; /* set before the first row is given */
    bool truncated;
};

void query_result_cleanup(struct query_result *result);

/* Uses a connection of its own, which is closed before the first row is given. Bad SQL is an ERROR_INVALID. */
MUST_CHECK bool store_query(struct store *store, const struct query *query, row_fn *take, void *context,
                            struct query_result *result, struct error *err);
