/* Schedules, and the transaction that fires one. What is due, and what comes next, is for the caller to work out. */
#pragma once

#include "jobs/manifest/submission.h"
#include "store/connection/store.h"
#include "store/queue/submit.h"

/* Owns its strings. */
struct schedule {
    int64_t id;
    char *name;
    char *manifest;   /* an absolute path; for a token's schedule, only where it was sent from */
    int64_t token_id; /* whose it is, or 0 for the operator's */
    char *token;      /* that token's name, or NULL */
    char *scope;      /* or NULL */
    char *envelope;   /* JSON, which the store does not read */
    char *deliver;    /* a folder, or NULL */
    char *on_finish;  /* a shell command, or NULL */
    char *cron;
    char *timezone;
    enum overlap overlap;
    enum catch_up catch_up;
    int64_t pause_after; /* so many failed runs in a row, or 0 for never */
    bool paused;
    int64_t paused_by_run;      /* the last of those runs, or 0 */
    struct strings recent_runs; /* the statuses of its last five, newest first */
    int64_t last_ms;            /* the time of its last recorded firing, or NEVER_MS */
    int64_t next_ms;            /* NEVER_MS while paused */
};

void schedule_cleanup(struct schedule *schedule);

struct schedules {
    struct schedule *items;
    size_t count;
};

void schedules_cleanup(struct schedules *list);

/* Adds a schedule, or updates the one with this name and manifest. That one stays paused if it was, and keeps its next
 * firing unless the times changed. A name that another manifest has is an ERROR_INVALID. */
MUST_CHECK bool store_schedule_add(struct store *store, const struct schedule *schedule, struct error *err);
/* The same for a token's schedule, with the manifest and files as they were sent. It keeps to the token's quota. */
MUST_CHECK bool store_schedule_add_upload(struct store *store, const struct schedule *schedule, const void *body,
                                          size_t size, struct error *err);
/* Appends the manifest and files of a token's schedule, as they were sent. */
MUST_CHECK bool store_schedule_upload(struct store *store, int64_t id, struct buffer *out, struct error *err);
/* `scope` is NULL for any. Where several have the name, it means the operator's, and SCOPE/NAME one of the others. An
 * unknown or ambiguous name is an ERROR_INVALID. */
MUST_CHECK bool store_schedule_get(struct store *store, const char *scope, const char *name, struct schedule *out,
                                   struct error *err);
/* Appends those of a scope, or all for NULL, in the order of their names. */
MUST_CHECK bool store_schedules(struct store *store, const char *scope, struct schedules *out, struct error *err);
/* The jobs that the schedule has already queued are not removed. */
MUST_CHECK bool store_schedule_remove(struct store *store, int64_t id, struct error *err);
MUST_CHECK bool store_schedule_pause(struct store *store, int64_t id, struct error *err);
/* Does nothing unless it is paused. */
MUST_CHECK bool store_schedule_resume(struct store *store, int64_t id, int64_t next_ms, struct error *err);
/* Moves the next firing to an earlier time. Does nothing if it has changed since `schedule` was read. */
MUST_CHECK bool store_schedule_rewind(struct store *store, const struct schedule *schedule, int64_t next_ms,
                                      struct error *err);

/* When the first firing is due, since the epoch; NEVER_MS if there is none. */
MUST_CHECK bool store_schedules_next_ms(struct store *store, int64_t *due_ms, struct error *err);
/* Appends those that are due. */
MUST_CHECK bool store_schedules_due(struct store *store, int64_t now_ms, struct schedules *out, struct error *err);

/* With neither a submission nor a problem, the schedule only moves on. Borrowed throughout. */
struct firing {
    const struct schedule *schedule; /* as it was read */
    int64_t now_ms;
    int64_t at_ms;
    const struct submission *submission;
    const struct token *token; /* the schedule's, with a submission; or NULL */
    struct image_lookup images;
    const char *problem;        /* why there is no submission: recorded as an `error` row */
    struct timetable timetable; /* replaces the stored one */
    int64_t next_ms;
    const char *missed; /* NULL, or says which firings are passed over: recorded as a `skipped` row */
    int64_t missed_ms;  /* the first of those */
};

/* Records the firing and moves the schedule on, in one transaction. If another worker came first, or the schedule
 * was paused or removed meanwhile, it succeeds and does nothing. */
MUST_CHECK bool store_schedule_fire(struct store *store, const struct firing *firing, struct error *err);
/* Fires the schedule out of turn, even if it is paused, and leaves its next firing alone. It takes the firing's staged
 * submission, images, timetable and at_ms. Appends the jobs, or the one `skipped` row of an overlap. */
MUST_CHECK bool store_schedule_run(struct store *store, const struct firing *firing, struct ids *out,
                                   struct error *err);
