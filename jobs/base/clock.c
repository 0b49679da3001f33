#include "jobs/base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "jobs/base/memory.h"

static int64_t read_clock(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

int64_t clock_now_ms(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady_ms(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int clock_poll_timeout(int64_t deadline_ms)
{
    return deadline_ms == NEVER_MS ? -1 : (int)min64(max64(deadline_ms - clock_steady_ms(), 0), INT_MAX);
}

void clock_sleep_ms(int64_t duration_ms)
{
    struct timespec left = {.tv_sec = duration_ms / SECOND_MS, .tv_nsec = duration_ms % SECOND_MS * 1000000};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

static struct time_text format_time(int64_t epoch_ms, char separator, const char *zone)
{
    int64_t fraction_ms = (epoch_ms % SECOND_MS + SECOND_MS) % SECOND_MS;
    time_t seconds = (epoch_ms - fraction_ms) / SECOND_MS;
    struct tm utc = {0};
    gmtime_r(&seconds, &utc);
    struct time_text out;
    snprintf(out.text, sizeof(out.text), "%04d-%02d-%02d%c%02d:%02d:%02d.%03d%s", utc.tm_year + 1900, utc.tm_mon + 1,
             utc.tm_mday, separator, utc.tm_hour, utc.tm_min, utc.tm_sec, (int)fraction_ms, zone);
    return out;
}

struct time_text time_iso(int64_t epoch_ms)
{
    return format_time(epoch_ms, 'T', "Z");
}

struct time_text time_sql(int64_t epoch_ms)
{
    return format_time(epoch_ms, ' ', "");
}

bool time_parse(const char *text, int64_t *epoch_ms)
{
    struct tm parts = {0};
    const char *at = strptime(text, "%Y-%m-%d", &parts);
    if (at && (*at == 'T' || *at == ' '))
        at = strptime(at + 1, "%H:%M", &parts);
    if (at && *at == ':')
        at = strptime(at + 1, "%S", &parts);
    int64_t fraction_ms = 0;
    if (at && *at == '.')
        for (int64_t weight = 100; isdigit((unsigned char)*++at); weight /= 10)
            fraction_ms += (*at - '0') * weight;
    if (at && *at)
        at = strptime(at, "%z", &parts);
    if (!at || *at)
        return false;

    long offset_s = parts.tm_gmtoff;
    int day = parts.tm_mday;
    time_t seconds = timegm(&parts);
    if (parts.tm_mday != day) /* 30 February */
        return false;
    *epoch_ms = (seconds - offset_s) * SECOND_MS + fraction_ms;
    return true;
}
