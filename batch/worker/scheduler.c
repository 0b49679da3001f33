#include "batch/worker/scheduler.h"

#include "batch/output/notice.h"
#include "batch/worker/schedule_manifest.h"
#include "runtimes/images/setup_root.h"
#include "store/queue/outbox.h"

/* For a schedule whose times cannot be worked out any more, as when its zone's file is gone. */
#define AFTER_BROKEN_MS HOUR_MS
enum { MISSED_COUNTED_MAX = 100000 };

bool schedule_is_overdue(const struct schedule *schedule, int64_t now_ms)
{
    return schedule->next_ms < now_ms - OVERDUE_MS;
}

/* NEVER_MS if the schedule's times cannot be worked out. */
static int64_t first_firing_after(const struct schedule *schedule, int64_t after_ms)
{
    OWNED(cron) struct cron *cron = cron_parse(schedule->cron, schedule->timezone, IGNORED_ERROR);
    return cron ? cron_next_ms(cron, after_ms) : NEVER_MS;
}

bool schedule_is_ahead(const struct schedule *schedule, int64_t now_ms)
{
    return !schedule->paused && first_firing_after(schedule, now_ms + HOUR_MS) < schedule->next_ms;
}

bool scheduler_follow_clock(struct store *store, int64_t now_ms, struct error *err)
{
    OWNED(schedules) struct schedules all = {0};
    if (!store_schedules(store, NULL, &all, err))
        return false;
    for (size_t i = 0; i < all.count; i++) {
        const struct schedule *schedule = &all.items[i];
        if (!schedule_is_ahead(schedule, now_ms))
            continue;
        const int64_t next_ms = first_firing_after(schedule, now_ms);
        if (!store_schedule_rewind(store, schedule, next_ms, err))
            return false;
        notice("the clock has gone back, so the schedule %s fires next at %.19sZ, not at %.19sZ", schedule->name,
               time_iso(next_ms).text, time_iso(schedule->next_ms).text);
    }
    return true;
}

/* Describes the firings from `first_ms` up to and including `until_ms`, for the caller to free. NULL for none. */
static char *describe_missed(const struct cron *cron, int64_t first_ms, int64_t until_ms, const char *why)
{
    int count = 0;
    for (int64_t at_ms = first_ms; at_ms <= until_ms && count < MISSED_COUNTED_MAX; at_ms = cron_next_ms(cron, at_ms))
        count++;
    if (count <= 1)
        return count ? xasprintf("1 firing, at %.19sZ, was missed: %s", time_iso(first_ms).text, why) : NULL;
    return xasprintf("%d%s firings, from %.19sZ to %.19sZ, were missed: %s", count,
                     count == MISSED_COUNTED_MAX ? " or more" : "", time_iso(first_ms).text,
                     time_iso(cron_latest_ms(cron, first_ms, until_ms)).text, why);
}

/* Records the firing as an `error` row, with the message that `err` holds. */
static bool record_invalid(struct store *store, struct firing firing, struct error *err)
{
    OWNED_MEMORY char *message = xstrdup(err->message);
    firing.submission = NULL;
    firing.token = NULL;
    firing.problem = message;
    return store_schedule_fire(store, &firing, err);
}

/* The stored cron expression has made this firing due. If the manifest now has another, that sets the next one. */
static bool fire_manifest(struct store *store, const struct config *config, const struct cron *stored,
                          struct firing firing, struct error *err)
{
    OWNED(loaded_manifest) struct loaded_manifest loaded = {0};
    if (!schedule_load_manifest(store, firing.schedule, config, &loaded, err))
        return err->kind != ERROR_TRANSIENT && record_invalid(store, firing, err);

    bool same_times =
        same_text(loaded.timetable->cron, firing.timetable.cron) &&
        same_text(loaded.timetable->timezone ? loaded.timetable->timezone : "UTC", firing.timetable.timezone);
    OWNED_MEMORY char *backlog = NULL;
    if (!same_times || loaded.timetable->catch_up != CATCH_UP_ALL) {
        backlog = describe_missed(stored, firing.next_ms, firing.now_ms,
                                  "no worker was there in time, and the schedule has changed since");
        if (backlog) {
            firing.missed = backlog;
            firing.missed_ms = firing.next_ms;
        }
        firing.next_ms = cron_next_ms(loaded.cron, firing.now_ms);
    }
    firing.timetable = *loaded.timetable;
    firing.submission = loaded.submission;
    firing.token = loaded.token.id ? &loaded.token : NULL;
    firing.images = (struct image_lookup){setup_image_id, config};
    if (store_schedule_fire(store, &firing, err))
        return true;
    return (err->kind == ERROR_INVALID || err->code == CODE_QUOTA_EXCEEDED) && record_invalid(store, firing, err);
}

static bool fire(struct store *store, const struct config *config, const struct schedule *schedule, int64_t now_ms,
                 struct error *err)
{
    struct firing firing = {
        .schedule = schedule,
        .now_ms = now_ms,
        .at_ms = schedule->next_ms,
        .timetable = {schedule->cron, schedule->timezone, schedule->overlap, schedule->catch_up, schedule->pause_after},
        .next_ms = now_ms + AFTER_BROKEN_MS,
    };
    OWNED(cron) struct cron *cron = cron_parse(schedule->cron, schedule->timezone, err);
    if (!cron)
        return record_invalid(store, firing, err);

    if (schedule->catch_up != CATCH_UP_ALL)
        firing.at_ms = cron_latest_ms(cron, schedule->next_ms, now_ms);
    firing.next_ms = cron_next_ms(cron, firing.at_ms);
    bool dropped = schedule->catch_up == CATCH_UP_NONE && now_ms - firing.at_ms > OVERDUE_MS;
    OWNED_MEMORY char *missed = describe_missed(cron, schedule->next_ms, firing.at_ms - !dropped,
                                                "no worker was there in time; `catch_up: all` would make up for that");
    firing.missed = missed;
    firing.missed_ms = schedule->next_ms;
    if (dropped)
        return store_schedule_fire(store, &firing, err);
    return fire_manifest(store, config, cron, firing, err);
}

bool scheduler_fire_due(struct store *store, const struct config *config, int64_t now_ms, struct error *err)
{
    OWNED(schedules) struct schedules due = {0};
    bool all_fired = store_schedules_due(store, now_ms, &due, err);
    for (size_t i = 0; i < due.count; i++) {
        struct error failure; /* of one schedule, which does not keep the others waiting */
        if (fire(store, config, &due.items[i], now_ms, &failure))
            continue;
        *err = failure;
        all_fired = error_wrap(err, "firing the schedule %s", due.items[i].name);
    }
    return all_fired;
}

struct packed_firing {
    const struct config *config;
    struct schedule schedule;
    struct loaded_manifest loaded;
};

void packed_firing_free(struct packed_firing *packed)
{
    if (!packed)
        return;
    loaded_manifest_cleanup(&packed->loaded);
    schedule_cleanup(&packed->schedule);
    free(packed);
}

struct packed_firing *scheduler_pack(struct store *store, const struct config *config, struct schedule *schedule,
                                     struct error *err)
{
    OWNED(packed_firing) struct packed_firing *packed = xcalloc(1, sizeof(*packed));
    packed->config = config;
    packed->schedule = *schedule;
    *schedule = (struct schedule){0};
    if (!schedule_load_manifest(store, &packed->schedule, config, &packed->loaded, err) ||
        !submission_stage(store, packed->loaded.submission, err))
        return NULL;
    return TAKE(packed);
}

bool scheduler_run(struct store *store, const struct packed_firing *packed, struct ids *out, struct error *err)
{
    const struct loaded_manifest *loaded = &packed->loaded;
    const struct firing firing = {.schedule = &packed->schedule,
                                  .at_ms = clock_now_ms(),
                                  .submission = loaded->submission,
                                  .token = loaded->token.id ? &loaded->token : NULL,
                                  .images = {setup_image_id, packed->config},
                                  .timetable = *loaded->timetable};
    return store_schedule_run(store, &firing, out, err);
}

struct scheduler {
    struct config *config;
    struct store *store;
};

struct scheduler *scheduler_new(const char *home, struct error *err)
{
    OWNED(config) struct config *config = config_load(home, err);
    struct store *store = config ? store_open(home, err) : NULL;
    if (!store)
        return NULL;
    if (config->on_finish.count)
        store_outbox_enable(store);
    struct scheduler *scheduler = xcalloc(1, sizeof(*scheduler));
    *scheduler = (struct scheduler){TAKE(config), store};
    return scheduler;
}

bool scheduler_fire_now(void *context, struct error *err)
{
    const struct scheduler *scheduler = context;
    return scheduler_fire_due(scheduler->store, scheduler->config, clock_now_ms(), err);
}

void scheduler_free(void *context)
{
    OWNED_MEMORY struct scheduler *scheduler = context;
    if (!scheduler)
        return;
    store_close(scheduler->store);
    config_free(scheduler->config);
}
