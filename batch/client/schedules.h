/* The operations on schedules. */
#pragma once

#include "batch/client/client.h"
#include "batch/worker/scheduler.h"

enum schedule_change { SCHEDULE_REMOVE, SCHEDULE_PAUSE, SCHEDULE_RESUME };

struct schedule_operations {
    /* As store_schedule_add. `wanted` comes from schedule_from_manifest. */
    MUST_CHECK bool (*add)(const struct caller *, const struct schedule *wanted, struct error *);
    /* Appends the schedule of that name, which must exist; or for NULL all, in the order of their names. */
    MUST_CHECK bool (*list)(const struct caller *, const char *name, struct schedules *out, struct error *);
    /* An unknown name changes none of them. */
    MUST_CHECK bool (*change)(const struct caller *, const struct strings *names, enum schedule_change, struct error *);
    /* Fires one now, as scheduler_run does, and appends its jobs. */
    MUST_CHECK bool (*run)(const struct caller *, const char *name, struct ids *out, struct error *);
};

extern const struct schedule_operations local_schedules;

#define client_schedule_add(...) CLIENT_CALL(schedules->add, __VA_ARGS__)
#define client_schedules(...) CLIENT_CALL(schedules->list, __VA_ARGS__)
#define client_schedule_change(...) CLIENT_CALL(schedules->change, __VA_ARGS__)
#define client_schedule_run(...) CLIENT_CALL(schedules->run, __VA_ARGS__)
