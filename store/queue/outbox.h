/* The outbox lists what finished jobs are still owed: deliveries of their artifacts, and calls of hooks. An entry falls
 * due in the transaction that ends its job. It is removed only once it has succeeded, so each happens at least once. */
#pragma once

#include "jobs/base/buffer.h"
#include "store/connection/store.h"

enum outbox_kind { OUTBOX_DELIVERY, OUTBOX_HOOK, OUTBOX_KIND_COUNT };

/* Starts as {0}. An entry that store_outbox_claim has filled in owns its target. */
struct outbox_entry {
    int64_t job_id;
    enum outbox_kind kind;
    const char *target; /* a folder, a schedule's command, or "" for the on_finish of config.yaml */
};

void outbox_entry_cleanup(struct outbox_entry *entry);

/* Says that config.yaml has on_finish. Each job that this handle ends then gets an entry for that hook, and the handle
 * may claim such entries. Call it before other threads use the handle. */
void store_outbox_enable(struct store *store);
/* When the next unclaimed entry of this kind is due, since the epoch; NEVER_MS if there is none. */
MUST_CHECK bool store_outbox_next_ms(struct store *store, enum outbox_kind kind, int64_t *due_ms, struct error *err);
/* Claims the entry of this kind that has been due longest. A job's hooks wait until its deliveries have been tried.
 * When none is due, it leaves *out alone and takes no write lock. */
MUST_CHECK bool store_outbox_claim(struct store *store, enum outbox_kind kind, const char *owner,
                                   struct outbox_entry *out, struct error *err);
MUST_CHECK bool store_outbox_done(struct store *store, const struct outbox_entry *entry, struct error *err);
/* Records why as an event, the first ten times. The entry is due again in 5 s, then twice as long each time: up to
 * five minutes for a delivery, and an hour for a hook. */
MUST_CHECK bool store_outbox_failed(struct store *store, const struct outbox_entry *entry, const char *why,
                                    struct error *err);
/* Puts a claimed hook back. It falls due again when a delivery of its job succeeds. */
MUST_CHECK bool store_outbox_postpone(struct store *store, const struct outbox_entry *hook, struct error *err);

/* A folder that a finished job is to be delivered to, or has been. */
struct delivery {
    char *folder;
    bool pending;
    bool was_made; /* It is also pending if the job's key has been submitted again since. */
    char *failure; /* why the last try failed, or NULL */
};

struct deliveries {
    struct delivery *items;
    size_t count;
};

MUST_CHECK bool store_deliveries(struct store *store, int64_t job_id, struct deliveries *out, struct error *err);
void deliveries_cleanup(struct deliveries *list);

/* The file system that a delivery folder was last seen on. Starts as {0}. */
struct delivery_mount {
    char *mount_point;
    int64_t device, inode; /* of the mount point, while it was mounted */
    int64_t seen_ms;       /* set by the store */
};

/* Leaves *out alone for a folder that has not been seen. */
MUST_CHECK bool store_delivery_mount(struct store *store, const char *folder, struct delivery_mount *out,
                                     struct error *err);
MUST_CHECK bool store_set_delivery_mount(struct store *store, const char *folder, const struct delivery_mount *mount,
                                         struct error *err);
void delivery_mount_cleanup(struct delivery_mount *mount);

/* For store/, inside a write transaction. The job may have finished or not. A NULL target adds nothing. */
MUST_CHECK bool outbox_add(struct store *store, int64_t job_id, enum outbox_kind kind, const char *target,
                           struct error *err);
/* Makes the entries of a job that has just finished due. */
MUST_CHECK bool outbox_job_ended(struct store *store, int64_t job_id, struct error *err);
