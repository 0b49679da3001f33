/* What is owed to the outside once a job has finished: deliveries of its artifacts, and calls of hooks. An entry falls
 * due in the transaction that ends its job, and leaves only once it has succeeded, so each happens at least once. */
#pragma once

#include "jobs/base/buffer.h"
#include "store/connection/store.h"

enum outbox_kind { OUTBOX_DELIVERY, OUTBOX_HOOK };

/* Starts as {0}. One that store_outbox_claim has filled in owns its target. */
struct outbox_entry {
    int64_t job_id;
    enum outbox_kind kind;
    const char *target; /* a folder, a schedule's command, or "" for the on_finish of config.yaml */
};

void outbox_entry_cleanup(struct outbox_entry *entry);

/* Says that config.yaml has on_finish: each job that this handle ends gets an entry for it, and the handle takes such
 * entries. Call it before other threads use the handle. */
void store_outbox_enable(struct store *store);
/* Takes the entry that has been due longest; a job's hooks wait until its deliveries have been tried. Leaves *out
 * alone, and takes no write lock, when none is due. */
MUST_CHECK bool store_outbox_claim(struct store *store, const char *owner, struct outbox_entry *out, struct error *err);
/* Appends the folders that a finished job has yet to be delivered to. */
MUST_CHECK bool store_outbox_folders(struct store *store, int64_t job_id, struct strings *out, struct error *err);
MUST_CHECK bool store_outbox_done(struct store *store, const struct outbox_entry *entry, struct error *err);
/* Records why as an event, the first ten times. The entry is due again in 5 s, then twice as long each time: up to
 * five minutes for a delivery, and an hour for a hook. */
MUST_CHECK bool store_outbox_failed(struct store *store, const struct outbox_entry *entry, const char *why,
                                    struct error *err);
/* When the next unclaimed entry is due, since the epoch; NEVER_MS if there is none. */
MUST_CHECK bool store_outbox_next_ms(struct store *store, int64_t *due_ms, struct error *err);

/* For store/, inside a write transaction. The job may have finished or not. A NULL target adds nothing. */
MUST_CHECK bool outbox_add(struct store *store, int64_t job_id, enum outbox_kind kind, const char *target,
                           struct error *err);
/* Makes the entries of a job that has just finished due. */
MUST_CHECK bool outbox_job_ended(struct store *store, int64_t job_id, struct error *err);
