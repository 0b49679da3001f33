#include "store/queue/outbox.h"

#include <stdlib.h>

#include "jobs/base/clock.h"
#include "store/queue/transitions.h"

/* What stays broken fails again and again for every job, and gc spares those jobs. */
enum { FAILURES_NOTED_MAX = 10 };

static const struct {
    const char *name;
    const char *failure_event;
    int64_t longest_wait_ms;
} kinds[] = {
    [OUTBOX_DELIVERY] = {"delivery", "delivery_failed", 5 * MINUTE_MS},
    [OUTBOX_HOOK] = {"on_finish", "on_finish_failed", HOUR_MS},
};

#define KEY(entry) INT(job_id, (entry)->job_id), TEXT(kind, kinds[(entry)->kind].name), TEXT(target, (entry)->target)

void outbox_entry_cleanup(struct outbox_entry *entry)
{
    free((char *)entry->target);
    *entry = (struct outbox_entry){0};
}

void store_outbox_enable(struct store *store)
{
    store->outbox_enabled = true;
}

/* Wakes the workers if the statement has changed an entry. */
static bool change(struct store *store, enum statement statement, const struct arg *args, struct error *err)
{
    if (!db_run(store, statement, args, err))
        return false;
    if (sqlite3_changes(store->db))
        txn_wake(store, WAKE_WORK);
    return true;
}

bool outbox_add(struct store *store, int64_t job_id, enum outbox_kind kind, const char *target, struct error *err)
{
    return !target || change(store, SQL_outbox_add,
                             ARGS(INT(job_id, job_id), TEXT(kind, kinds[kind].name), TEXT(target, target)), err);
}

bool outbox_job_ended(struct store *store, int64_t job_id, struct error *err)
{
    return change(store, SQL_outbox_make_due, ARGS(INT(job_id, job_id), INT(now_ms, store->now_ms)), err) &&
           outbox_add(store, job_id, OUTBOX_HOOK, store->outbox_enabled ? "" : NULL, err);
}

static bool read_next(struct store *store, enum outbox_kind kind, struct outbox_entry *out, int64_t *due_ms,
                      struct error *err)
{
    const struct arg *args = ARGS(TEXT(kind, kinds[kind].name), INT(outbox_enabled, store->outbox_enabled));
    OWNED(cursor) struct cursor row = db_read(store, SQL_outbox_next, args, err);
    *due_ms = NEVER_MS;
    if (!cursor_next(&row))
        return !row.failed;
    *out = (struct outbox_entry){cursor_int(&row, "job_id"), kind, xstrdup(cursor_text(&row, "target"))};
    *due_ms = cursor_int(&row, "due_ms");
    return true;
}

bool store_outbox_next_ms(struct store *store, enum outbox_kind kind, int64_t *due_ms, struct error *err)
{
    OWNED(outbox_entry) struct outbox_entry next = {0};
    return read_next(store, kind, &next, due_ms, err);
}

bool store_outbox_claim(struct store *store, enum outbox_kind kind, const char *owner, struct outbox_entry *out,
                        struct error *err)
{
    int64_t due_ms;
    if (!store_outbox_next_ms(store, kind, &due_ms, err))
        return false;
    if (due_ms > clock_now_ms())
        return true;

    OWNED(txn) struct txn txn = {0};
    OWNED(outbox_entry) struct outbox_entry next = {0};
    if (!txn_write(store, &txn, err) || !read_next(store, kind, &next, &due_ms, err))
        return false;
    if (due_ms > store->now_ms)
        return true;
    if (!db_run(store, SQL_outbox_claim, ARGS(KEY(&next), TEXT(owner, owner)), err) || !txn_commit(&txn, err))
        return false;
    *out = next;
    next.target = NULL;
    return true;
}

bool store_outbox_done(struct store *store, const struct outbox_entry *entry, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err) || !db_run(store, SQL_outbox_done, ARGS(KEY(entry)), err))
        return false;
    if (entry->kind == OUTBOX_DELIVERY && sqlite3_changes(store->db)) {
        txn_wake(store, WAKE_WORK); /* for the hooks that waited */
        if (!db_run(store, SQL_outbox_resume_hooks, ARGS(INT(job_id, entry->job_id), INT(now_ms, store->now_ms)),
                    err) ||
            !job_note(store, entry->job_id, 0, "delivered", entry->target, err))
            return false;
    }
    return txn_commit(&txn, err);
}

bool store_outbox_postpone(struct store *store, const struct outbox_entry *hook, struct error *err)
{
    return db_write(store, SQL_outbox_postpone_hook, ARGS(KEY(hook), INT(now_ms, clock_now_ms())), err);
}

bool store_outbox_failed(struct store *store, const struct outbox_entry *entry, const char *why, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids failures = {0};
    if (!txn_write(store, &txn, err) || !db_ids(store, SQL_outbox_failed,
                                                ARGS(KEY(entry), TEXT(why, why), INT(now_ms, store->now_ms),
                                                     INT(longest_ms, kinds[entry->kind].longest_wait_ms)),
                                                &failures, err))
        return false;
    txn_wake(store, WAKE_WORK);
    bool noted = failures.count && failures.items[0] <= FAILURES_NOTED_MAX;
    return (!noted || job_note(store, entry->job_id, 0, kinds[entry->kind].failure_event, why, err)) &&
           txn_commit(&txn, err);
}

bool store_deliveries(struct store *store, int64_t job_id, struct deliveries *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_deliveries_of_job, ARGS(INT(job_id, job_id)), err);
    while (cursor_next(&row))
        *APPEND(out->items, out->count) = (struct delivery){.folder = xstrdup(cursor_text(&row, "folder")),
                                                            .pending = cursor_int(&row, "pending"),
                                                            .was_made = cursor_int(&row, "was_made"),
                                                            .failure = xstrdup(cursor_text(&row, "failure"))};
    return !row.failed;
}

void deliveries_cleanup(struct deliveries *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].folder);
        free(list->items[i].failure);
    }
    free(list->items);
}

bool store_delivery_mount(struct store *store, const char *folder, struct delivery_mount *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_delivery_mount_get, ARGS(TEXT(folder, folder)), err);
    if (cursor_next(&row))
        *out = (struct delivery_mount){xstrdup(cursor_text(&row, "mount_point")), cursor_int(&row, "device"),
                                       cursor_int(&row, "inode"), cursor_int(&row, "seen_ms")};
    return !row.failed;
}

bool store_set_delivery_mount(struct store *store, const char *folder, const struct delivery_mount *mount,
                              struct error *err)
{
    return db_write(store, SQL_delivery_mount_put,
                    ARGS(TEXT(folder, folder), TEXT(mount_point, mount->mount_point), INT(device, mount->device),
                         INT(inode, mount->inode), INT(now_ms, clock_now_ms())),
                    err);
}

void delivery_mount_cleanup(struct delivery_mount *mount)
{
    free(mount->mount_point);
}
