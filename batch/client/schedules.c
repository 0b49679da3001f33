#include "batch/client/schedules.h"

#include "batch/output/record.h"

json_t *schedule_record(const struct schedule *schedule)
{
    OWNED_MEMORY char *recent = strings_join(&schedule->recent_runs, " ");
    return json_pack("{so so so so sb so so ss ss so so so so sb ss so so so}", "name", json_lossy_text(schedule->name),
                     "manifest", json_lossy_text(schedule->manifest), "cron", json_lossy_text(schedule->cron),
                     "timezone", json_lossy_text(schedule->timezone), "paused", schedule->paused, "last_at",
                     record_time(schedule->last_ms), "next_at", record_time(schedule->next_ms), "overlap",
                     overlap_names[schedule->overlap], "catch_up", catch_up_names[schedule->catch_up], "scope",
                     json_lossy_text(schedule->scope), "envelope", record_raw_json(schedule->envelope), "deliver",
                     json_lossy_text(schedule->deliver), "on_finish", json_lossy_text(schedule->on_finish), "overdue",
                     schedule_is_overdue(schedule, clock_now_ms()), "last_runs", recent, "pause_after",
                     schedule->pause_after ? json_integer(schedule->pause_after) : json_null(), "paused_by_run",
                     schedule->paused_by_run ? json_integer(schedule->paused_by_run) : json_null(), "token",
                     json_lossy_text(schedule->token));
}

static bool local_list(const struct caller *caller, const char *name, struct schedules *out, struct error *err)
{
    if (!name)
        return store_schedules(caller->client->store, caller_scope(caller, NULL), out, err);
    return store_schedule_get(caller->client->store, caller_scope(caller, NULL), name, APPEND(out->items, out->count),
                              err);
}

static bool read_stored(struct store *store, const struct schedule *wanted, struct schedules *out, struct error *err)
{
    return store_schedule_get(store, wanted->scope ? wanted->scope : "", wanted->name, APPEND(out->items, out->count),
                              err);
}

static bool local_add(const struct caller *caller, const char *path, const char *name, struct schedules *out,
                      struct error *err)
{
    OWNED(schedule) struct schedule wanted = {0};
    if (!schedule_from_manifest(path, name, caller->envelope, clock_now_ms(), &wanted, err))
        return false;
    wanted.deliver = xstrdup(caller->deliver);
    wanted.on_finish = xstrdup(caller->on_finish);
    return store_schedule_add(caller->client->store, &wanted, err) &&
           read_stored(caller->client->store, &wanted, out, err);
}

bool client_schedule_add_upload(const struct caller *caller, struct schedule *wanted, const char *body, size_t size,
                                struct schedules *out, struct error *err)
{
    struct store *store = caller->client->store;
    wanted->token_id = caller->token->id;
    wanted->token = xstrdup(caller->token->name);
    return caller_check_right(caller, RIGHT_RUN, err) && store_schedule_add_upload(store, wanted, body, size, err) &&
           read_stored(store, wanted, out, err);
}

/* A submit token may stop any token's schedule in its scope. It may start only its own, since another token's has that
 * token's policy. */
static bool find_to_change(const struct caller *caller, const char *name, bool starts, struct schedules *out,
                           struct error *err)
{
    if (!caller_check_right(caller, RIGHT_RUN, err) || !local_list(caller, name, out, err))
        return false;
    const struct schedule *schedule = &out->items[out->count - 1];
    if (caller->confined && !schedule->token_id)
        return error_as(err, CODE_NOT_PERMITTED, "the schedule \"%s\" is the operator's", name);
    if (caller->confined && starts && schedule->token_id != caller->token->id)
        return error_as(err, CODE_NOT_PERMITTED,
                        "the schedule \"%s\" is another token's; add it again to make it yours", name);
    OWNED(token) struct token token = {0};
    return !starts || !schedule->token_id || schedule_read_token(caller->client->store, schedule, &token, err);
}

static bool change_one(struct store *store, const struct schedule *schedule, enum schedule_change change,
                       struct error *err)
{
    if (change == SCHEDULE_REMOVE)
        return store_schedule_remove(store, schedule->id, err);
    if (change == SCHEDULE_PAUSE)
        return store_schedule_pause(store, schedule->id, err);
    OWNED(cron) struct cron *cron = cron_parse(schedule->cron, schedule->timezone, err);
    return cron && store_schedule_resume(store, schedule->id, cron_next_ms(cron, clock_now_ms()), err);
}

static bool local_change(const struct caller *caller, const struct strings *names, enum schedule_change change,
                         struct error *err)
{
    OWNED(schedules) struct schedules named = {0};
    for (size_t i = 0; i < names->count; i++)
        if (!find_to_change(caller, names->items[i], change == SCHEDULE_RESUME, &named, err))
            return false;
    for (size_t i = 0; i < named.count; i++)
        if (!change_one(caller->client->store, &named.items[i], change, err))
            return false;
    return true;
}

struct packed_firing *client_schedule_pack(const struct caller *caller, const char *name, struct error *err)
{
    OWNED(schedules) struct schedules named = {0};
    if (!find_to_change(caller, name, true, &named, err))
        return NULL;
    return scheduler_pack(caller->client->store, caller->client->config, &named.items[0], err);
}

bool client_schedule_fire(const struct caller *caller, const struct packed_firing *packed, struct ids *out,
                          struct error *err)
{
    return scheduler_run(caller->client->store, packed, out, err);
}

static bool local_run(const struct caller *caller, const char *name, struct ids *out, struct error *err)
{
    OWNED(packed_firing) struct packed_firing *packed = client_schedule_pack(caller, name, err);
    return packed && client_schedule_fire(caller, packed, out, err);
}

const struct schedule_operations local_schedules = {local_add, local_list, local_change, local_run};
