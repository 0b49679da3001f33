/* Keeps the store small, and copies it. Both are safe while jobs are submitted and run. */
#pragma once

#include "store/connection/store.h"

/* gc removes a finished job when either rule applies. It keeps a job that an unfinished job needs or shares a key with,
 * and a job whose delivery or hook is still pending. */
struct retention {
    int64_t older_than_ms; /* since it finished; negative for no such rule */
    int64_t keep;          /* how many of the newest finished jobs stay; negative for no such rule */
    bool dry_run;          /* only count the jobs */
};

struct gc_report {
    int64_t jobs;
    int64_t blobs;
    int64_t freed_bytes;
};

/* Works in short transactions, so that others can write in between. */
MUST_CHECK bool store_gc(struct store *store, const struct retention *retention, struct gc_report *report,
                         struct error *err);

/* Copies one moment of the store, with its large blobs, into a folder that exists. The database gets its name last,
 * so a folder that has one is whole. The copy has an identity of its own, and so never sweeps this store's sandboxes.
 */
MUST_CHECK bool store_backup(struct store *store, const char *folder, struct error *err);
