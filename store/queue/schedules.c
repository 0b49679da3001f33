#include "store/queue/schedules.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/yaml/schema.h"
#include "store/queue/enqueue.h"
#include "store/queue/outbox.h"

void schedule_cleanup(struct schedule *schedule)
{
    free(schedule->name);
    free(schedule->manifest);
    free(schedule->token);
    free(schedule->scope);
    free(schedule->envelope);
    free(schedule->deliver);
    free(schedule->on_finish);
    free(schedule->cron);
    free(schedule->timezone);
    strings_cleanup(&schedule->recent_runs);
    *schedule = (struct schedule){0};
}

void schedules_cleanup(struct schedules *list)
{
    for (size_t i = 0; i < list->count; i++)
        schedule_cleanup(&list->items[i]);
    free(list->items);
    *list = (struct schedules){0};
}

static struct schedule schedule_from_row(const struct cursor *row)
{
    const char *scope = cursor_text(row, "scope");
    return (struct schedule){
        .id = cursor_int(row, "id"),
        .name = xstrdup(cursor_text(row, "name")),
        .manifest = xstrdup(cursor_text(row, "manifest")),
        .token_id = cursor_int(row, "token_id"),
        .token = xstrdup(cursor_text(row, "token")),
        .scope = *scope ? xstrdup(scope) : NULL,
        .envelope = xstrdup(cursor_text(row, "envelope")),
        .deliver = xstrdup(cursor_text(row, "deliver")),
        .on_finish = xstrdup(cursor_text(row, "on_finish")),
        .cron = xstrdup(cursor_text(row, "cron")),
        .timezone = xstrdup(cursor_text(row, "timezone")),
        .overlap = (enum overlap)choice_index(overlap_names, cursor_text(row, "overlap")),
        .catch_up = (enum catch_up)choice_index(catch_up_names, cursor_text(row, "catch_up")),
        .pause_after = cursor_int(row, "pause_after"),
        .paused_by_run = cursor_int(row, "paused_by_run"),
        .paused = cursor_int(row, "paused"),
        .last_ms = cursor_int_or(row, "last_ms", NEVER_MS),
        .next_ms = cursor_int_or(row, "next_ms", NEVER_MS),
    };
}

static bool read_recent_runs(struct store *store, struct schedule *schedule, struct error *err)
{
    return db_read_strings(store, SQL_schedule_recent_runs,
                           ARGS(TEXT(name, schedule->name), TEXT(scope, schedule->scope)), &schedule->recent_runs, err);
}

static bool list(struct store *store, enum statement statement, const struct arg *args, struct schedules *out,
                 struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_read(store, &txn, err))
        return false;
    OWNED(cursor) struct cursor row = db_query(store, statement, args, err);
    while (cursor_next(&row)) {
        *APPEND(out->items, out->count) = schedule_from_row(&row);
        if (!read_recent_runs(store, &out->items[out->count - 1], err))
            return false;
    }
    return !row.failed;
}

bool store_schedule_get(struct store *store, const char *scope, const char *name, struct schedule *out,
                        struct error *err)
{
    OWNED(schedules) struct schedules found = {0};
    if (!list(store, SQL_schedule_named, ARGS(TEXT(name, name), TEXT(scope, scope)), &found, err))
        return false;
    if (!found.count)
        return error_as(err, CODE_NOT_FOUND, "there is no schedule \"%s\"; `sandbatch schedule ls` lists them", name);
    const struct schedule *first = &found.items[0];
    if (found.count > 1 && first->token_id && first->scope && same_text(first->name, found.items[1].name))
        return error_invalid(err, "several scopes have a schedule \"%s\"; write it like %s/%s", name, first->scope,
                             name);
    *out = *first;
    found.items[0] = (struct schedule){0};
    return true;
}

bool store_schedules(struct store *store, const char *scope, struct schedules *out, struct error *err)
{
    return list(store, SQL_schedule_all, ARGS(TEXT(scope, scope)), out, err);
}

bool store_schedules_due(struct store *store, int64_t now_ms, struct schedules *out, struct error *err)
{
    return list(store, SQL_schedule_due, ARGS(INT(now_ms, now_ms)), out, err);
}

bool store_schedules_next_ms(struct store *store, int64_t *due_ms, struct error *err)
{
    *due_ms = NEVER_MS;
    return db_read_integer(store, SQL_schedule_next_ms, NULL, due_ms, err);
}

/* Workers sleep until the next firing, so every change has to wake them. */
static bool change(struct store *store, enum statement statement, const struct arg *args, struct ids *changed,
                   struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err))
        return false;
    txn_wake(store, WAKE_WORK);
    return (changed ? db_ids(store, statement, args, changed, err) : db_run(store, statement, args, err)) &&
           txn_commit(&txn, err);
}

/* In a write transaction. */
static bool put(struct store *store, const struct schedule *schedule, int64_t *id, struct error *err)
{
    OWNED(schedules) struct schedules rivals = {0};
    if (!list(store, SQL_schedule_rivals,
              ARGS(TEXT(name, schedule->name), TEXT(scope, schedule->scope),
                   INT_IF(schedule->token_id, token_id, schedule->token_id)),
              &rivals, err))
        return false;
    for (size_t i = 0; i < rivals.count; i++) {
        const struct schedule *other = &rivals.items[i];
        if (!same_text(other->manifest, schedule->manifest) || !other->token_id != !schedule->token_id)
            return error_invalid(err,
                                 "the schedule \"%s\" already runs %s; choose another --name, or remove that one first",
                                 other->name, other->manifest);
        *id = other->id;
    }
    txn_wake(store, WAKE_WORK);
    return db_integer(
        store, SQL_schedule_upsert,
        ARGS(INT_IF(*id, id, *id), TEXT(name, schedule->name), TEXT(scope, schedule->scope),
             TEXT(manifest, schedule->manifest), TEXT(cron, schedule->cron), TEXT(timezone, schedule->timezone),
             TEXT(overlap, overlap_names[schedule->overlap]), TEXT(catch_up, catch_up_names[schedule->catch_up]),
             TEXT(envelope, schedule->envelope), TEXT(deliver, schedule->deliver), TEXT(on_finish, schedule->on_finish),
             INT(next_ms, schedule->next_ms), INT_IF(schedule->pause_after, pause_after, schedule->pause_after),
             INT_IF(schedule->token_id, token_id, schedule->token_id), TEXT(token, schedule->token)),
        id, err);
}

bool store_schedule_add(struct store *store, const struct schedule *schedule, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    return txn_write(store, &txn, err) && put(store, schedule, &(int64_t){0}, err) && txn_commit(&txn, err);
}

bool store_schedule_add_upload(struct store *store, const struct schedule *schedule, const void *body, size_t size,
                               struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(token) struct token token = {0};
    int64_t id = 0, count = 0;
    if (!txn_write(store, &txn, err) || !store_token_get(store, schedule->token_id, &token, err) ||
        !put(store, schedule, &id, err) ||
        !db_integer(store, SQL_schedule_count_of_token, ARGS(INT(token_id, token.id)), &count, err))
        return false;
    if (count > token.max_schedules) /* not CODE_QUOTA_EXCEEDED, since trying again would never help */
        return error_as(err, CODE_NOT_PERMITTED,
                        "the token %s has a quota of %" PRId64
                        " schedules; remove one, or ask for a higher --max-schedules",
                        token.name, token.max_schedules);
    return db_run(store, SQL_schedule_put_upload, ARGS(INT(id, id), BYTES(body, body, size)), err) &&
           txn_commit(&txn, err);
}

bool store_schedule_upload(struct store *store, int64_t id, struct buffer *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_schedule_upload, ARGS(INT(id, id)), err);
    if (!cursor_next(&row))
        return !row.failed && error_as(err, CODE_NOT_FOUND, "the schedule has been removed");
    cursor_append(&row, "body", out);
    return true;
}

bool store_schedule_remove(struct store *store, int64_t id, struct error *err)
{
    return change(store, SQL_schedule_delete, ARGS(INT(id, id)), NULL, err);
}

bool store_schedule_pause(struct store *store, int64_t id, struct error *err)
{
    return change(store, SQL_schedule_pause, ARGS(INT(id, id)), NULL, err);
}

bool store_schedule_resume(struct store *store, int64_t id, int64_t next_ms, struct error *err)
{
    return change(store, SQL_schedule_resume, ARGS(INT(id, id), INT(next_ms, next_ms)), NULL, err);
}

bool store_schedule_rewind(struct store *store, const struct schedule *schedule, int64_t next_ms, struct error *err)
{
    return change(store, SQL_schedule_rewind,
                  ARGS(INT(id, schedule->id), INT(due_ms, schedule->next_ms), INT(next_ms, next_ms)), NULL, err);
}

static bool move_on(struct store *store, const struct firing *firing, struct ids *moved, struct error *err)
{
    const struct schedule *schedule = firing->schedule;
    const struct timetable *times = &firing->timetable;
    return change(store, SQL_schedule_move_on,
                  ARGS(INT(id, schedule->id), INT(due_ms, schedule->next_ms), TEXT(envelope, schedule->envelope),
                       TEXT(scope, schedule->scope), TEXT(cron, times->cron), TEXT(timezone, times->timezone),
                       TEXT(overlap, overlap_names[times->overlap]), TEXT(catch_up, catch_up_names[times->catch_up]),
                       INT(next_ms, firing->next_ms), INT_IF(times->pause_after, pause_after, times->pause_after),
                       INT_IF(firing->submission || firing->problem, last_ms, firing->at_ms)),
                  moved, err);
}

static struct submit_options options_for(const struct firing *firing)
{
    return (struct submit_options){.scope = firing->schedule->scope,
                                   .token = firing->token,
                                   .deliver = firing->schedule->deliver,
                                   .on_finish = firing->schedule->on_finish,
                                   .schedule = firing->schedule->name,
                                   .manifest = firing->schedule->manifest,
                                   .scheduled_for_ms = firing->at_ms};
}

/* A row for a firing that runs nothing. */
static bool record_only(struct store *store, const struct firing *firing, enum status status, enum reason code,
                        const char *reason, struct error *err)
{
    struct submit_options options = options_for(firing);
    int64_t id;
    return enqueue_ended(store, options.schedule, &options, (struct status_change){status, reason_name(code), reason},
                         &id, err) &&
           outbox_add(store, id, OUTBOX_HOOK, options.on_finish, err);
}

static bool remember_setups(struct store *store, int64_t id, const struct ids *jobs, struct error *err)
{
    OWNED_MEMORY char *list = ids_json(jobs->items, jobs->count);
    return db_run(store, SQL_schedule_forget_setups, ARGS(INT(id, id)), err) &&
           db_run(store, SQL_schedule_remember_setups, ARGS(INT(id, id), TEXT(ids, list)), err);
}

static bool queue_run(struct store *store, const struct firing *firing, struct ids *ids, struct error *err)
{
    enum overlap overlap = firing->timetable.overlap;
    OWNED(ids) struct ids earlier = {0};
    if (overlap != OVERLAP_QUEUE && !db_ids(store, SQL_schedule_overlapping_jobs,
                                            ARGS(TEXT(name, firing->schedule->name),
                                                 TEXT(scope, firing->schedule->scope), INT(at_ms, firing->at_ms)),
                                            &earlier, err))
        return false;
    if (earlier.count > 0 && overlap == OVERLAP_SKIP) {
        OWNED_MEMORY char *reason =
            xasprintf("job %" PRId64 ", of an earlier run, had not finished; `overlap: queue` would wait for it",
                      earlier.items[0]);
        return record_only(store, firing, STATUS_SKIPPED, REASON_OVERLAP, reason, err) &&
               db_ids(store, SQL_newest_job, NULL, ids, err);
    }

    struct submit_options options = options_for(firing);
    options.images = firing->images;
    if (!jobs_cancel(store, &earlier, REASON_REPLACED, "the schedule fired again, and has `overlap: replace`", err) ||
        !store_submit(store, firing->submission, &options, ids, err))
        return false;
    return remember_setups(store, firing->schedule->id, ids, err);
}

bool store_schedule_fire(struct store *store, const struct firing *firing, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    OWNED(ids) struct ids moved = {0};
    if ((firing->submission && !submission_stage(store, firing->submission, err)) || !txn_write(store, &txn, err) ||
        !move_on(store, firing, &moved, err))
        return false;
    if (moved.count == 0)
        return true;
    store->now_ms = firing->now_ms; /* one clock for the firing and its rows, which overlap compares */
    const struct firing missed = {.schedule = firing->schedule, .at_ms = firing->missed_ms};
    if (firing->missed && !record_only(store, &missed, STATUS_SKIPPED, REASON_MISSED, firing->missed, err))
        return false;
    if (firing->problem && !record_only(store, firing, STATUS_ERROR, REASON_INVALID_MANIFEST, firing->problem, err))
        return false;
    OWNED(ids) struct ids jobs = {0};
    return (!firing->submission || queue_run(store, firing, &jobs, err)) && txn_commit(&txn, err);
}

bool store_schedule_run(struct store *store, const struct firing *firing, struct ids *out, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    const int64_t pause_after = firing->timetable.pause_after;
    return txn_write(store, &txn, err) &&
           db_run(store, SQL_schedule_note_run,
                  ARGS(INT(id, firing->schedule->id), INT(last_ms, firing->at_ms),
                       INT_IF(pause_after, pause_after, pause_after)),
                  err) &&
           queue_run(store, firing, out, err) && txn_commit(&txn, err);
}
