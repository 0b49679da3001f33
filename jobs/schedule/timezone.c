#include "jobs/schedule/timezone.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "jobs/base/files.h"

#define HOUR_S INT64_C(3600)
#define DAY_S (24 * HOUR_S)
#define MAX_FILE_BYTES (1 << 20)

struct change {
    int64_t at_s;
    int64_t offset_s; /* from then on */
};

/* "M3.5.0/2": the last (5th) Sunday (0) of March at 02:00. Every zone in the database uses this form. */
struct yearly_change {
    int64_t month, week, weekday, local_time_s;
};

struct zone {
    int64_t first_offset_s;
    struct change *changes;
    size_t change_count;
    /* The file's footer, for the years after its last listed change. */
    bool has_summer;
    int64_t winter_offset_s, summer_offset_s;
    struct yearly_change summer_start, summer_end;
};

static bool skip(const char **text, char wanted)
{
    if (**text != wanted)
        return false;
    ++*text;
    return true;
}

static bool read_number(const char **text, int64_t least, int64_t most, int64_t *value)
{
    const char *start = *text;
    for (*value = 0; isdigit((unsigned char)**text) && *value <= most; ++*text)
        *value = *value * 10 + (**text - '0');
    return *text > start && *value >= least && *value <= most;
}

/* [+-]hh[:mm[:ss]] */
static bool read_clock(const char **text, int64_t *total_s)
{
    int64_t sign = !skip(text, '+') && skip(text, '-') ? -1 : 1;
    int64_t hours, minutes = 0, seconds = 0;
    if (!read_number(text, 0, 167, &hours) || (skip(text, ':') && !read_number(text, 0, 59, &minutes)) ||
        (skip(text, ':') && !read_number(text, 0, 59, &seconds)))
        return false;
    *total_s = sign * (hours * HOUR_S + minutes * 60 + seconds);
    return true;
}

/* POSIX counts westwards. */
static bool read_offset(const char **text, int64_t *offset_s)
{
    int64_t west_s;
    if (!read_clock(text, &west_s))
        return false;
    *offset_s = -west_s;
    return true;
}

/* CET or <+0545> */
static bool skip_abbreviation(const char **text)
{
    if (skip(text, '<')) {
        *text += strcspn(*text, ">");
        return skip(text, '>');
    }
    const char *start = *text;
    while (isalpha((unsigned char)**text))
        ++*text;
    return *text > start;
}

static bool read_yearly_change(const char **text, struct yearly_change *out)
{
    out->local_time_s = 2 * HOUR_S;
    return skip(text, ',') && skip(text, 'M') && read_number(text, 1, 12, &out->month) && skip(text, '.') &&
           read_number(text, 1, 5, &out->week) && skip(text, '.') && read_number(text, 0, 6, &out->weekday) &&
           (!skip(text, '/') || read_clock(text, &out->local_time_s));
}

/* CET-1CEST,M3.5.0,M10.5.0/3 */
static bool read_footer(struct zone *zone, const char *text)
{
    if (!skip(&text, '\n'))
        return false;
    if (*text == '\n')
        return true;
    if (!skip_abbreviation(&text) || !read_offset(&text, &zone->winter_offset_s))
        return false;
    if (*text == '\n')
        return true;
    zone->has_summer = true;
    zone->summer_offset_s = zone->winter_offset_s + HOUR_S;
    return skip_abbreviation(&text) && (*text == ',' || read_offset(&text, &zone->summer_offset_s)) &&
           read_yearly_change(&text, &zone->summer_start) && read_yearly_change(&text, &zone->summer_end) &&
           *text == '\n';
}

static int64_t big_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = bytes[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return (int64_t)value;
}

/* A file holds its data twice: with 4-byte times, then with 8-byte ones. */
struct block {
    const uint8_t *times, *type_indices, *types, *end;
    size_t change_count, type_count, leap_count;
};

enum { HEADER_BYTES = 44, TYPE_BYTES = 6 };

static bool find_block(const uint8_t *at, const uint8_t *end, size_t time_bytes, struct block *out)
{
    if (end - at < HEADER_BYTES || memcmp(at, "TZif", 4) != 0)
        return false;
    enum { UT_FLAGS, STANDARD_FLAGS, LEAPS, CHANGES, TYPES, NAME_BYTES, COUNTS };
    uint64_t counts[COUNTS];
    for (size_t i = 0; i < COUNTS; i++)
        counts[i] = (uint32_t)big_endian(at + 20 + 4 * i, 4);
    uint64_t size = counts[CHANGES] * (time_bytes + 1) + counts[TYPES] * TYPE_BYTES + counts[NAME_BYTES] +
                    counts[LEAPS] * (time_bytes + 4) + counts[STANDARD_FLAGS] + counts[UT_FLAGS];
    at += HEADER_BYTES;
    if (size > (uint64_t)(end - at) || counts[TYPES] == 0)
        return false;
    *out = (struct block){.times = at,
                          .type_indices = at + counts[CHANGES] * time_bytes,
                          .types = at + counts[CHANGES] * (time_bytes + 1),
                          .end = at + size,
                          .change_count = counts[CHANGES],
                          .type_count = counts[TYPES],
                          .leap_count = counts[LEAPS]};
    return true;
}

static bool read_changes(struct zone *zone, const struct block *block)
{
    zone->first_offset_s = big_endian(block->types, 4);
    int64_t previous_s = INT64_MIN;
    for (size_t i = 0; i < block->change_count; i++) {
        size_t type = block->type_indices[i];
        int64_t at_s = big_endian(block->times + 8 * i, 8);
        if (type >= block->type_count || at_s <= previous_s)
            return false;
        *APPEND(zone->changes, zone->change_count) =
            (struct change){at_s, big_endian(block->types + TYPE_BYTES * type, 4)};
        previous_s = at_s;
    }
    return true;
}

struct zone *zone_parse(const void *data, size_t size)
{
    const uint8_t *end = (const uint8_t *)data + size;
    struct block narrow, wide;
    /* The right/ zones count leap seconds, which the system clock does not. */
    if (!find_block(data, end, 4, &narrow) || !find_block(narrow.end, end, 8, &wide) || wide.leap_count > 0)
        return NULL;
    OWNED(zone) struct zone *zone = xcalloc(1, sizeof(*zone));
    OWNED_MEMORY char *footer = xstrndup((const char *)wide.end, (size_t)(end - wide.end));
    return read_changes(zone, &wide) && read_footer(zone, footer) ? TAKE(zone) : NULL;
}

/* No two zones differ only in case, so europe/berlin will do, and so will a space for the _ in New_York. */
static char *zone_path(const char *folder, const char *name)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    if (file_exists(path) || !path_is_plain(name))
        return TAKE(path);
    OWNED_MEMORY char *part = xstrndup(name, strcspn(name, "/"));
    for (char *space; (space = strchr(part, ' '));)
        *space = '_';
    const char *rest = name + strlen(part);
    OWNED(strings) struct strings names = {0};
    folder_list(folder, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *found = strcasecmp(names.items[i], part) == 0 ? path_join(folder, names.items[i]) : NULL;
        if (found)
            return *rest ? zone_path(found, rest + 1) : TAKE(found);
    }
    return TAKE(path);
}

struct zone *zone_load(const char *name, struct error *err)
{
    if (!name || strcasecmp(name, "UTC") == 0 || strcasecmp(name, "Z") == 0)
        return xcalloc(1, sizeof(struct zone));

    const char *folder = getenv("TZDIR");
    if (!folder || !*folder)
        folder = "/usr/share/zoneinfo";
    OWNED_MEMORY char *path = zone_path(folder, name);
    OWNED(buffer) struct buffer file = {0};
    struct zone *zone = NULL;
    if (path_is_plain(name) && file_read(path, MAX_FILE_BYTES, &file, err))
        zone = zone_parse(buffer_text(&file), file.size);
    if (zone)
        return zone;
    if (file_exists(folder))
        error_invalid(err, "unknown time zone \"%s\"; use an IANA name such as Europe/Amsterdam, or UTC", name);
    else
        error_invalid(err, "time zone \"%s\" needs %s; install the tzdata package, or use UTC", name, folder);
    return NULL;
}

void zone_free(struct zone *zone)
{
    if (zone)
        free(zone->changes);
    free(zone);
}

static int64_t local_time_of(const struct yearly_change *change, int tm_year)
{
    struct tm first = {.tm_year = tm_year, .tm_mon = (int)change->month - 1, .tm_mday = 1};
    struct tm following = {.tm_year = tm_year, .tm_mon = (int)change->month, .tm_mday = 1};
    int64_t day_s = timegm(&first);
    day_s += ((change->weekday - first.tm_wday + 7) % 7 + 7 * (change->week - 1)) * DAY_S;
    if (day_s >= timegm(&following))
        day_s -= 7 * DAY_S;
    return day_s + change->local_time_s;
}

/* Narrows a period that holds `epoch_s` by one more change. */
static void narrow_period(struct zone_period *period, int64_t epoch_s, struct change change)
{
    if (change.at_s > epoch_s) {
        period->until_s = min64(period->until_s, change.at_s);
    } else if (change.at_s > period->since_s) {
        period->since_s = change.at_s;
        period->offset_s = change.offset_s;
    }
}

static void narrow_by_footer(const struct zone *zone, int64_t epoch_s, struct zone_period *period)
{
    struct tm date;
    if (!gmtime_r(&(time_t){epoch_s}, &date))
        return;
    for (int year = date.tm_year - 1; year <= date.tm_year + 1; year++) {
        int64_t start_s = local_time_of(&zone->summer_start, year) - zone->winter_offset_s;
        int64_t end_s = local_time_of(&zone->summer_end, year) - zone->summer_offset_s;
        narrow_period(period, epoch_s, (struct change){start_s, zone->summer_offset_s});
        narrow_period(period, epoch_s, (struct change){end_s, zone->winter_offset_s});
    }
}

struct zone_period zone_period_at(const struct zone *zone, int64_t epoch_s)
{
    struct zone_period period = {INT64_MIN, INT64_MAX, zone->first_offset_s};
    for (size_t i = 0; i < zone->change_count && period.until_s == INT64_MAX; i++)
        narrow_period(&period, epoch_s, zone->changes[i]);
    if (period.until_s == INT64_MAX && zone->has_summer)
        narrow_by_footer(zone, epoch_s, &period);
    return period;
}
