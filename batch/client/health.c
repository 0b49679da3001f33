#include <inttypes.h>
#include <sys/statvfs.h>

#include "batch/client/operator.h"
#include "batch/worker/presence.h"
#include "batch/worker/scheduler.h"
#include "jobs/base/units.h"
#include "runtimes/sandbox/owner.h"
#include "store/results/health.h"

/* A disk is nearly full with less than a tenth free, unless that is still this much. */
#define AMPLE_BYTES (5 * GIB)

PRINTF_LIKE(3, 4) static void complain(json_t *problems, const char *cause, const char *format, ...)
{
    OWNED_MEMORY char *message = FORMAT_ARGUMENTS(format);
    json_array_append_new(problems, json_pack("{ss so}", "cause", cause, "message", json_lossy_text(message)));
}

static void check_disk(const char *home, json_t *problems)
{
    struct statvfs disk;
    if (statvfs(home, &disk) != 0)
        return;
    int64_t free_bytes = (int64_t)(disk.f_bavail * disk.f_frsize);
    if (disk.f_bavail < disk.f_blocks / 10 && free_bytes < AMPLE_BYTES)
        complain(problems, "disk_nearly_full",
                 "the disk that holds %s is nearly full, with %" PRId64 "M free; make room, as with `sandbatch gc`",
                 home, free_bytes / MIB);
}

static void check_schedules(const struct schedules *schedules, json_t *problems)
{
    for (size_t i = 0; i < schedules->count; i++) {
        const struct schedule *schedule = &schedules->items[i];
        if (schedule_is_overdue(schedule, clock_now_ms()))
            complain(problems, "schedule_overdue",
                     "the schedule \"%s\" is overdue: it was to fire at %.19sZ; see that `sandbatch work` runs",
                     schedule->name, time_iso(schedule->next_ms).text);
        if (schedule->paused_by_run)
            complain(problems, "schedule_paused",
                     "the schedule \"%s\" was paused by `pause_after`, as its runs kept failing; see `sandbatch ls "
                     "--run %" PRId64 "`, then `sandbatch schedule resume`",
                     schedule->name, schedule->paused_by_run);
        if (schedule_is_ahead(schedule, clock_now_ms()))
            complain(problems, "schedule_ahead",
                     "the schedule \"%s\" waits until %.19sZ, because the clock has gone back; check the clock, and "
                     "see that `sandbatch work` runs, which corrects the schedule",
                     schedule->name, time_iso(schedule->next_ms).text);
    }
}

static void check_workers(const char *home, const struct symptoms *symptoms, json_t *problems)
{
    int64_t waiting = 0;
    bool attended = presence_found(home);
    for (size_t i = 0; i < symptoms->count; i++) {
        const struct symptom *each = &symptoms->items[i];
        if (each->kind == SYMPTOM_SILENT_WORKER && owner_is_alive(home, each->subject))
            complain(
                problems, "worker_silent",
                "the worker %s has been silent for minutes; see whether it is stopped, or cannot write to the store",
                each->subject);
        if (each->kind == SYMPTOM_CLAIMED_JOBS && owner_is_alive(home, each->subject))
            attended = true; /* as by a `run` that is working through its own jobs */
        else if (each->kind == SYMPTOM_CLAIMED_JOBS || each->kind == SYMPTOM_READY_JOBS)
            waiting += each->count;
    }
    if (waiting && !attended)
        complain(problems, "no_worker", "%" PRId64 " %s with no worker; start `sandbatch work`", waiting,
                 waiting == 1 ? "job waits" : "jobs wait");
}

static void check_outbox(const struct symptoms *symptoms, json_t *problems)
{
    for (size_t i = 0; i < symptoms->count; i++) {
        const struct symptom *each = &symptoms->items[i];
        OWNED_MEMORY char *stuck = xasprintf("stuck for %" PRId64 " %s, from job %" PRId64 " on: %s", each->count,
                                             each->count == 1 ? "job" : "jobs", each->first_job_id,
                                             each->failure ? each->failure : "no worker has got to it");
        if (each->kind == SYMPTOM_DELIVERIES)
            complain(problems, "delivery_stuck", "the delivery to %s is %s", each->subject, stuck);
        if (each->kind == SYMPTOM_HOOKS)
            complain(problems, "hook_stuck", "the on_finish hook of %s is %s",
                     *each->subject ? "a schedule" : "config.yaml", stuck);
    }
}

bool client_health(struct client *client, json_t *problems, struct error *err)
{
    /* Opening would make an empty store, in which nothing is ever amiss. */
    if (!store_exists(client->config->home)) {
        complain(problems, "no_store", "there is no store in %s; check --home and SANDBATCH_HOME",
                 client->config->home);
        return true;
    }
    OWNED(schedules) struct schedules schedules = {0};
    OWNED(symptoms) struct symptoms symptoms = {0};
    if (!client_open(client, err) || !store_schedules(client->store, NULL, &schedules, err) ||
        !store_symptoms(client->store, OVERDUE_MS, &symptoms, err))
        return false;
    check_schedules(&schedules, problems);
    check_workers(client->config->home, &symptoms, problems);
    check_outbox(&symptoms, problems);
    check_disk(client->config->home, problems);
    return true;
}
