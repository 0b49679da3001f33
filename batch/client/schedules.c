#include "batch/client/schedules.h"

static bool local_add(const struct caller *caller, const struct schedule *wanted, struct error *err)
{
    return store_schedule_add(caller->client->store, wanted, err);
}

static bool local_list(const struct caller *caller, const char *name, struct schedules *out, struct error *err)
{
    if (!name)
        return store_schedules(caller->client->store, out, err);
    return store_schedule_get(caller->client->store, name, APPEND(out->items, out->count), err);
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
        if (!local_list(caller, names->items[i], &named, err))
            return false;
    for (size_t i = 0; i < named.count; i++)
        if (!change_one(caller->client->store, &named.items[i], change, err))
            return false;
    return true;
}

static bool local_run(const struct caller *caller, const char *name, struct ids *out, struct error *err)
{
    OWNED(schedules) struct schedules named = {0};
    return caller_check_right(caller, RIGHT_RUN, err) && local_list(caller, name, &named, err) &&
           scheduler_run(caller->client->store, caller->client->config, &named.items[0], out, err);
}

const struct schedule_operations local_schedules = {local_add, local_list, local_change, local_run};
