/* The operations on schedules. */
#pragma once

#include "batch/client/client.h"
#include "batch/worker/schedule_manifest.h"
#include "batch/worker/scheduler.h"

enum schedule_change { SCHEDULE_REMOVE, SCHEDULE_PAUSE, SCHEDULE_RESUME };

struct schedule_operations {
    /* Schedules a manifest of this machine, prints its warnings, and appends the schedule as it is stored. `name` may
     * be NULL, for the job's. */
    MUST_CHECK bool (*add)(const struct caller *, const char *path, const char *name, struct schedules *out,
                           struct error *);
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

/* As `schedule ls --json` prints it. The caller owns it. */
json_t *schedule_record(const struct schedule *schedule);
/* Local only: stores what schedule_from_upload gave as the caller's token's, and appends it as it is stored. */
MUST_CHECK bool client_schedule_add_upload(const struct caller *caller, struct schedule *wanted, const char *body,
                                           size_t size, struct schedules *out, struct error *err);
/* Local only: client_schedule_run in two steps, for a caller that fires in a transaction of its own. */
MUST_CHECK struct packed_firing *client_schedule_pack(const struct caller *caller, const char *name, struct error *err);
MUST_CHECK bool client_schedule_fire(const struct caller *caller, const struct packed_firing *packed, struct ids *out,
                                     struct error *err);
