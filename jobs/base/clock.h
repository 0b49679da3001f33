/* Time, always in milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
/* A deadline that never comes. */
#define NEVER_MS INT64_MAX

/* Since the epoch, for records and schedules. */
int64_t clock_now_ms(void);
/* Never goes back, for deadlines and durations. */
int64_t clock_steady_ms(void);
/* The time left until a steady deadline, as poll() takes it. */
int clock_poll_timeout(int64_t deadline_ms);
void clock_sleep_ms(int64_t duration_ms);

struct time_text {
    char text[40];
};

/* 2026-12-25T04:19:36.123Z */
struct time_text time_iso(int64_t epoch_ms);
/* 2026-12-25 04:19:36.123, which is SQLite's own format. */
struct time_text time_sql(int64_t epoch_ms);
/* Parses either format. The time of day, the seconds and the fraction are optional. Without an offset, it is UTC. */
bool time_parse(const char *text, int64_t *epoch_ms);
