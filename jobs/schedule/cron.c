#include "jobs/schedule/cron.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "jobs/base/buffer.h"
#include "jobs/schedule/timezone.h"

#define DAY_S (DAY_MS / SECOND_MS)
/* The longest wait there is: 29 February on a given weekday, across a century that skips its leap year. */
#define HORIZON_S (DAY_S * 366 * 41)
#define NO_TIME INT64_MAX

const char *const overlap_names[] = {"skip", "queue", "replace", NULL};
const char *const catch_up_names[] = {"latest", "all", "none", NULL};

enum field_id { MINUTE, HOUR, DAY, MONTH, WEEKDAY, FIELD_COUNT };

struct cron {
    uint64_t values[FIELD_COUNT]; /* a bit each */
    bool starred[FIELD_COUNT];    /* cron looks only at a field's first character, so a star with a step counts */
    /* Days that depend on the month's length or on its weekdays. */
    uint32_t days_before_last; /* L is bit 0, and L-2 is bit 2 */
    uint32_t nearest_workday;  /* 15W is bit 15, and LW is bit 0 */
    uint8_t nth_weekday[7];    /* 2#1 is bit 1 of [2], and 2L is bit 0 of [2] */
    struct zone *zone;
    char *surprise;
};

static const char *const month_names[] = {"january", "february",  "march",   "april",    "may",      "june", "july",
                                          "august",  "september", "october", "november", "december", NULL};
static const char *const weekday_names[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                            "thursday", "friday", "saturday", NULL};

static const struct field {
    const char *label;
    int least, most;
    const char *const *names; /* from `least` on */
} fields[FIELD_COUNT] = {
    [MINUTE] = {"minute", 0, 59, NULL},
    [HOUR] = {"hour", 0, 23, NULL},
    [DAY] = {"day of the month", 1, 31, NULL},
    [MONTH] = {"month", 1, 12, month_names},
    [WEEKDAY] = {"day of the week", 0, 7, weekday_names},
};

static const struct {
    const char *name, *expression;
} nicknames[] = {
    {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"},
};

/* -1 unless the text is a short run of digits. */
static int number_of(const char *text)
{
    size_t size = strlen(text);
    return size > 0 && size < 9 && strspn(text, "0123456789") == size ? (int)strtol(text, NULL, 10) : -1;
}

static bool parse_value(const struct field *field, const char *text, int *value, struct error *err)
{
    *value = number_of(text);
    for (int i = 0; field->names && field->names[i]; i++)
        if (strlen(text) >= 3 && strncasecmp(text, field->names[i], strlen(text)) == 0)
            *value = field->least + i;
    if (*value >= 0 && *value >= field->least && *value <= field->most)
        return true;
    if (field->names)
        return error_invalid(err, "the %s must be %d to %d or a name such as %.3s, not \"%s\"", field->label,
                             field->least, field->most, field->names[1], text);
    return error_invalid(err, "the %s must be %d to %d, not \"%s\"", field->label, field->least, field->most, text);
}

static bool parse_range(const struct field *field, char *text, int *first, int *last, struct error *err)
{
    const char *first_text = strsep(&text, "-");
    if (!parse_value(field, first_text, first, err) || !parse_value(field, text ? text : first_text, last, err))
        return false;
    if (field == &fields[WEEKDAY] && *last == 0 && *first > 0) /* fri-sun */
        *last = 7;
    if (*first > *last)
        return error_invalid(err, "the range %s-%s runs backwards; write %d-%d,%d-%d", first_text, text, *first,
                             field->most, field->least, *last);
    return true;
}

/* One item of a list: a value, a range or a star, the last two with an optional step. */
static bool parse_item(struct cron *cron, const struct field *field, char *text, struct error *err)
{
    char *range = strsep(&text, "/");
    bool starred = same_text(range, "*"), single = !starred && !strchr(range, '-');
    int first = field->least, last = field->most, step = text ? number_of(text) : 1;
    if (!starred && !parse_range(field, range, &first, &last, err))
        return false;
    if (step < 1)
        return error_invalid(err, "a step must be a number from 1 up, not \"%s\"", text);
    if (text && single)
        return error_invalid(err, "a step needs a range; write %d-%d/%d", first, field->most, step);
    bool uneven = starred && field <= &fields[HOUR] && (last + 1) % step;
    if (text && !cron->surprise && step > last - first + starred)
        cron->surprise = xasprintf(
            "a step starts again in each range, so /%d gives only the %s %d; cron cannot count past the field's end",
            step, field->label, first);
    else if (!cron->surprise && uneven)
        cron->surprise = xasprintf("a step starts again in each range, so with */%d the %s 0 comes only %d after %d",
                                   step, field->label, (last + 1) % step, last / step * step);
    for (int value = first; value <= last; value += step)
        cron->values[field - fields] |= UINT64_C(1) << value;
    return true;
}

/* True if the text ends with the capital letter, in either case. Then it removes the letter. */
static bool take_suffix(char *text, char letter)
{
    size_t size = strlen(text);
    if (!size || toupper((unsigned char)text[size - 1]) != letter)
        return false;
    text[size - 1] = '\0';
    return true;
}

/* An item of the day of the month, which may also be L, L-2, 15W or LW. */
static bool parse_day(struct cron *cron, char *text, struct error *err)
{
    int day = 0;
    if (take_suffix(text, 'W')) {
        if (strcasecmp(text, "L") != 0 && !parse_value(&fields[DAY], text, &day, err))
            return error_wrap(err, "W follows one day, as in 15W or LW");
        cron->nearest_workday |= 1U << day;
        return true;
    }
    if (toupper((unsigned char)text[0]) != 'L')
        return parse_item(cron, &fields[DAY], text, err);
    if (text[1])
        day = text[1] == '-' ? number_of(text + 2) : -1;
    if (day < 0 || day > 30)
        return error_invalid(err, "write L for the month's last day, or L-1 to L-30 for one before it, not \"%s\"",
                             text);
    cron->days_before_last |= 1U << day;
    return true;
}

/* An item of the day of the week, which may also be 2#1, or 5L and its other spellings L5 and 5#L. */
static bool parse_weekday(struct cron *cron, char *text, struct error *err)
{
    char *ordinal = text;
    const char *name = strsep(&ordinal, "#");
    int weekday, nth = 0;
    if (ordinal && strcasecmp(ordinal, "L") != 0) {
        nth = number_of(ordinal);
        if (nth < 1 || nth > 5)
            return error_invalid(err, "the number after # must be 1 to 5, or L for the last, not \"%s\"", ordinal);
    } else if (!ordinal && toupper((unsigned char)text[0]) == 'L') {
        name++;
    } else if (!ordinal && !take_suffix(text, 'L')) {
        return parse_item(cron, &fields[WEEKDAY], text, err);
    }
    if (!parse_value(&fields[WEEKDAY], name, &weekday, err))
        return error_wrap(err, "# and L go with one day, as in tue#1 or friL");
    cron->nth_weekday[weekday % 7] |= 1U << nth;
    return true;
}

static bool parse_list(struct cron *cron, enum field_id field, char *text, struct error *err)
{
    if ((field == DAY || field == WEEKDAY) && same_text(text, "?"))
        text[0] = '*';
    cron->starred[field] = text[0] == '*';
    for (char *item; (item = strsep(&text, ","));) {
        bool parsed;
        if (field == DAY)
            parsed = parse_day(cron, item, err);
        else if (field == WEEKDAY)
            parsed = parse_weekday(cron, item, err);
        else
            parsed = parse_item(cron, &fields[field], item, err);
        if (!parsed)
            return false;
    }
    return true;
}

static void split_words(const char *text, struct strings *words)
{
    OWNED_MEMORY char *copy = xstrdup(text);
    for (char *rest = copy, *word; (word = strsep(&rest, " \t\r\n"));)
        if (*word)
            strings_add(words, word);
}

static bool split_fields(const char *expression, struct strings *words, struct error *err)
{
    split_words(expression, words);
    if (words->count == 1 && words->items[0][0] == '@') {
        for (size_t i = 0; i < COUNT_OF(nicknames); i++)
            if (strcasecmp(words->items[0], nicknames[i].name) == 0) {
                strings_cleanup(words);
                split_words(nicknames[i].expression, words);
                return true;
            }
        return error_invalid(err, "no such nickname; use @hourly, @daily, @weekly, @monthly or @yearly");
    }
    if (words->count != FIELD_COUNT)
        return error_invalid(err,
                             "it needs five fields (minute, hour, day of the month, month, day of the week), not %zu",
                             words->count);
    return true;
}

static bool parse_fields(struct cron *cron, const char *expression, struct error *err)
{
    OWNED(strings) struct strings words = {0};
    if (!split_fields(expression, &words, err))
        return false;
    const char *hour = words.items[HOUR];
    if (same_text(words.items[MINUTE], "*") && (strchr(hour, '/') || number_of(hour) >= 0))
        cron->surprise = xstrdup("it fires every minute of those hours; for once in each, write 0 in the first field");
    for (enum field_id field = 0; field < FIELD_COUNT; field++)
        if (!parse_list(cron, field, words.items[field], err))
            return false;
    cron->values[WEEKDAY] |= cron->values[WEEKDAY] >> 7; /* 7 is Sunday too */
    return true;
}

struct cron *cron_parse(const char *expression, const char *zone_name, struct error *err)
{
    OWNED(cron) struct cron *cron = xcalloc(1, sizeof(*cron));
    if (!parse_fields(cron, expression, err)) {
        error_prefix(err, "cron \"%.200s\"", expression);
        return NULL;
    }
    cron->zone = zone_load(zone_name, err);
    if (!cron->zone)
        return NULL;
    if (cron_next_ms(cron, clock_now_ms()) == NEVER_MS) {
        error_invalid(err, "cron \"%.200s\" never fires: there is no such date and time", expression);
        return NULL;
    }
    return TAKE(cron);
}

const char *cron_surprise(const struct cron *cron)
{
    return cron->surprise;
}

char *cron_take_zone(const char **expression)
{
    const char *at = *expression + strspn(*expression, " \t");
    if (strncasecmp(at, "CRON_TZ=", strlen("CRON_TZ=")) != 0 && strncasecmp(at, "TZ=", strlen("TZ=")) != 0)
        return NULL;
    at = strchr(at, '=') + 1;
    at += strspn(at, "\"'");
    size_t size = strcspn(at, "\"' \t\r\n");
    *expression = at + size + strspn(at + size, "\"' \t\r\n");
    return xstrndup(at, size);
}

void cron_free(struct cron *cron)
{
    if (!cron)
        return;
    zone_free(cron->zone);
    free(cron->surprise);
    free(cron);
}

static bool has(const struct cron *cron, enum field_id field, int value)
{
    return cron->values[field] >> value & 1;
}

static int days_in_month(const struct tm *date)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    const int year = date->tm_year + 1900;
    const bool leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[date->tm_mon] + (date->tm_mon == 1 && leap_year);
}

/* The Monday to Friday that is nearest to `day`, within the month of `date`. */
static int nearest_workday(const struct tm *date, int day)
{
    const int weekday = (date->tm_wday + day - date->tm_mday + 35) % 7;
    if (weekday == 6)
        return day > 1 ? day - 1 : day + 2;
    if (weekday == 0)
        return day < days_in_month(date) ? day + 1 : day - 2;
    return day;
}

static bool matches_day(const struct cron *cron, const struct tm *date)
{
    const int last = days_in_month(date);
    for (int day = 0; cron->nearest_workday && day <= last; day++)
        if ((cron->nearest_workday >> day & 1) && nearest_workday(date, day ? day : last) == date->tm_mday)
            return true;
    return has(cron, DAY, date->tm_mday) || (cron->days_before_last >> (last - date->tm_mday) & 1);
}

static bool matches_weekday(const struct cron *cron, const struct tm *date)
{
    const unsigned wanted = cron->nth_weekday[date->tm_wday];
    const bool is_last = date->tm_mday + 7 > days_in_month(date);
    return has(cron, WEEKDAY, date->tm_wday) || (wanted >> (date->tm_mday + 6) / 7 & 1) || (is_last && (wanted & 1));
}

/* With both kinds of day restricted, either one is enough. */
static bool fires_on(const struct cron *cron, const struct tm *date)
{
    bool day = matches_day(cron, date), weekday = matches_weekday(cron, date);
    return has(cron, MONTH, date->tm_mon + 1) &&
           (cron->starred[DAY] || cron->starred[WEEKDAY] ? day && weekday : day || weekday);
}

/* The first matching minute in [from_s, until_s), on a wall clock that is never changed. */
static int64_t first_match(const struct cron *cron, int64_t from_s, int64_t until_s)
{
    struct tm date;
    for (int64_t at_s = from_s; at_s < until_s && gmtime_r(&(time_t){at_s}, &date);) {
        int64_t into_hour_s = date.tm_min * INT64_C(60) + date.tm_sec;
        if (!fires_on(cron, &date))
            at_s += DAY_S - date.tm_hour * INT64_C(3600) - into_hour_s;
        else if (!has(cron, HOUR, date.tm_hour))
            at_s += 3600 - into_hour_s;
        else if (!has(cron, MINUTE, date.tm_min) || date.tm_sec > 0)
            at_s += 60 - date.tm_sec;
        else
            return at_s;
    }
    return NO_TIME;
}

/* The first firing from `from_s` on that lies within the period. */
static int64_t first_in_period(const struct cron *cron, const struct zone_period *period, int64_t from_s)
{
    int64_t local_from_s = from_s + period->offset_s;
    bool fixed_time = !cron->starred[MINUTE] && !cron->starred[HOUR];
    if (fixed_time && period->since_s >= from_s - DAY_S) {
        /* The wall clock had come this far when it was changed. A skipped time fires now; a repeated one has fired. */
        int64_t reached_s = period->since_s + zone_period_at(cron->zone, period->since_s - 1).offset_s;
        if (from_s == period->since_s && first_match(cron, reached_s, local_from_s) != NO_TIME)
            return from_s;
        local_from_s = max64(local_from_s, reached_s);
    }
    int64_t local_s = first_match(cron, local_from_s, period->until_s + period->offset_s);
    return local_s == NO_TIME ? NO_TIME : local_s - period->offset_s;
}

int64_t cron_next_ms(const struct cron *cron, int64_t after_ms)
{
    int64_t from_s = after_ms / SECOND_MS + (after_ms % SECOND_MS >= 0);
    int64_t horizon_s = min64(from_s + HORIZON_S, NEVER_MS / SECOND_MS);
    while (from_s < horizon_s) {
        struct zone_period period = zone_period_at(cron->zone, from_s);
        period.until_s = min64(period.until_s, horizon_s);
        int64_t at_s = first_in_period(cron, &period, from_s);
        if (at_s != NO_TIME)
            return at_s * SECOND_MS;
        from_s = period.until_s;
    }
    return NEVER_MS;
}

/* By bisection, so that a minutely schedule costs no more after a year's downtime than after an hour's. */
int64_t cron_latest_ms(const struct cron *cron, int64_t first_ms, int64_t until_ms)
{
    int64_t latest_ms = first_ms;
    while (latest_ms < until_ms) {
        int64_t middle_ms = latest_ms + (until_ms - latest_ms) / 2;
        int64_t next_ms = cron_next_ms(cron, middle_ms);
        if (next_ms <= until_ms)
            latest_ms = next_ms;
        else
            until_ms = middle_ms;
    }
    return latest_ms;
}

struct time_text cron_local_time(const struct cron *cron, int64_t at_ms)
{
    struct time_text out;
    int64_t offset_ms = cron ? zone_period_at(cron->zone, at_ms / SECOND_MS).offset_s * SECOND_MS : 0;
    int minutes = (int)(llabs(offset_ms) / MINUTE_MS);
    char zone[16] = "Z";
    if (offset_ms != 0)
        snprintf(zone, sizeof(zone), "%c%02d:%02d", offset_ms < 0 ? '-' : '+', minutes / 60, minutes % 60);
    snprintf(out.text, sizeof(out.text), "%.19s%s", time_iso(at_ms + offset_ms).text, zone);
    return out;
}
