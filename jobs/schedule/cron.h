/* When a schedule fires: five fields as crontab(5) reads them, in an IANA time zone. The two fields for days also
 * take L, W and #, as in L for the last day and 2#1 for the first Tuesday.
 *
 * When the clocks change, a fixed time fires once: right after the gap if it does not exist, and the first time
 * round if it is repeated. An expression whose minute or hour starts with `*` goes by the wall clock instead. */
#pragma once

#include "jobs/base/clock.h"
#include "jobs/base/error.h"

/* Read-only once parsed, so threads may share it. */
struct cron;

/* `zone_name` is NULL for UTC. A bad expression or zone, or one that never fires, is an ERROR_INVALID. */
struct cron *cron_parse(const char *expression, const char *zone_name, struct error *err);
/* A warning for an expression that is often misread, such as a step of 45 minutes; else NULL. Borrowed. */
const char *cron_surprise(const struct cron *cron);
/* The zone of an expression that starts with CRON_TZ=ZONE or TZ=ZONE, which the caller frees; else NULL. Moves
 * *expression past it. */
char *cron_take_zone(const char **expression);
/* The first firing later than `after_ms`, since the epoch; NEVER_MS if there is none. */
int64_t cron_next_ms(const struct cron *cron, int64_t after_ms);
/* The last firing from `first_ms`, which must itself be one, up to and including `until_ms`. */
int64_t cron_latest_ms(const struct cron *cron, int64_t first_ms, int64_t until_ms);
/* 2027-03-28T03:00:00+02:00 in its zone, or with Z where there is no offset. NULL stands for UTC. */
struct time_text cron_local_time(const struct cron *cron, int64_t at_ms);
void cron_free(struct cron *cron);
DEFINE_OWNED(cron, struct cron, cron_free)

/* What a firing does while the one before it has not finished. */
enum overlap { OVERLAP_SKIP, OVERLAP_QUEUE, OVERLAP_REPLACE };
/* Which of the firings that no worker was there for still happen. */
enum catch_up { CATCH_UP_LATEST, CATCH_UP_ALL, CATCH_UP_NONE };

/* In the order of their enums, and ending with NULL. */
extern const char *const overlap_names[];
extern const char *const catch_up_names[];

/* A manifest's `schedule`. Zero is each default. The strings are borrowed. */
struct timetable {
    const char *cron;
    const char *timezone; /* NULL for UTC */
    enum overlap overlap;
    enum catch_up catch_up;
    int64_t pause_after; /* so many failed runs in a row, or 0 for never */
};
