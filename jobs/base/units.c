#include "jobs/base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "jobs/base/clock.h"

/* Far above any real value, and low enough that sums and unit changes cannot overflow. */
#define QUANTITY_MAX 0x1p52

/* Reads digits with an optional fraction, and the spaces after them. Signs and exponents are no numbers. */
static bool take_number(const char **at, double *number)
{
    const char *text = *at;
    double value = 0, weight = 1;
    size_t digits = 0;
    for (; isdigit((unsigned char)*text); text++, digits++)
        value = value * 10 + (*text - '0');
    if (*text == '.')
        for (text++; isdigit((unsigned char)*text); text++, digits++)
            value += (*text - '0') * (weight /= 10);
    *at = text + strspn(text, " ");
    *number = value;
    return digits > 0;
}

bool size_parse(const char *text, int64_t *bytes, struct error *err)
{
    static const char prefixes[] = "kmgt";
    const char *at = text;
    double value;
    bool numeric = take_number(&at, &value);
    const char *prefix = *at ? strchr(prefixes, tolower((unsigned char)*at)) : NULL;
    if (prefix) {
        value *= (double)(KIB << 10 * (prefix - prefixes));
        at += tolower((unsigned char)at[1]) == 'i' ? 2 : 1;
    }
    if (tolower((unsigned char)*at) == 'b')
        at++;
    if (!numeric || *at)
        return error_invalid(err, "\"%s\" is not a size; write it like 512M or 1.5G", text);
    if (value > QUANTITY_MAX)
        return error_invalid(err, "the size \"%s\" is too large", text);
    *bytes = (int64_t)(value + 0.5);
    return true;
}

static int64_t take_time_unit(const char **at)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {
        {"ms", 1},          {"s", SECOND_MS},      {"sec", SECOND_MS}, {"second", SECOND_MS}, {"m", MINUTE_MS},
        {"min", MINUTE_MS}, {"minute", MINUTE_MS}, {"h", HOUR_MS},     {"hr", HOUR_MS},       {"hour", HOUR_MS},
        {"d", DAY_MS},      {"day", DAY_MS},       {"w", 7 * DAY_MS},  {"week", 7 * DAY_MS},
    };
    size_t size = 0;
    while (isalpha((unsigned char)(*at)[size]))
        size++;
    size_t singular = size > 2 && tolower((unsigned char)(*at)[size - 1]) == 's' ? size - 1 : size;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strlen(units[i].name) == singular && strncasecmp(*at, units[i].name, singular) == 0) {
            *at += size + strspn(*at + size, " ");
            return units[i].ms;
        }
    }
    return 0;
}

bool duration_parse(const char *text, int64_t *ms, struct error *err)
{
    const char *at = text;
    double total = 0;
    do {
        bool first = at == text;
        double value;
        int64_t unit_ms = 0;
        if (take_number(&at, &value))
            unit_ms = first && !*at ? SECOND_MS : take_time_unit(&at);
        if (!unit_ms)
            return error_invalid(err, "\"%s\" is not a duration; write it like 90s, 1m30s or 500ms", text);
        total += value * (double)unit_ms;
    } while (*at);
    if (total > QUANTITY_MAX / 1024)
        return error_invalid(err, "the duration \"%s\" is too long", text);
    *ms = (int64_t)(total + 0.5);
    return true;
}

bool cpus_parse(const char *text, int64_t *millis, struct error *err)
{
    size_t size = strspn(text, "0123456789.eE+-");
    char *end;
    double value = strtod(text, &end);
    if (!size || end != text + size || value < 0 || value > 1e6 || (*end && strcmp(end, "m") != 0))
        return error_invalid(err, "\"%.100s\" is not a number of CPUs; write it like 2, 0.5 or 500m", text);
    *millis = (int64_t)(value * (*end ? 1 : 1000) + 0.5);
    return true;
}

bool integer_parse(const char *text, int64_t least, int64_t most, int64_t *value, struct error *err)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || isspace((unsigned char)*text))
        return error_invalid(err, "\"%s\" is not a whole number", text);
    if (number < least)
        return error_invalid(err, "%s is too small; the least is %" PRId64, text, least);
    if (errno || number > most)
        return error_invalid(err, "%s is too large; the most is %" PRId64, text, most);
    *value = number;
    return true;
}

struct unit_text size_text(int64_t bytes)
{
    const char *prefix = "BKMGTP";
    int64_t unit = 1;
    for (; bytes / KIB >= unit && prefix[1]; prefix++)
        unit *= KIB;
    int64_t tenths = bytes / unit * 10 + (bytes % unit * 10 + unit - 1) / unit;
    struct unit_text out;
    if (tenths % 10)
        snprintf(out.text, sizeof(out.text), "%" PRId64 ".%d%c", tenths / 10, (int)(tenths % 10), *prefix);
    else
        snprintf(out.text, sizeof(out.text), "%" PRId64 "%c", tenths / 10, *prefix);
    return out;
}

struct unit_text duration_text(int64_t ms)
{
    struct unit_text out;
    if (ms > 0 && ms < SECOND_MS) {
        snprintf(out.text, sizeof(out.text), "%" PRId64 "ms", ms);
        return out;
    }
    int used = 0;
    if (ms >= HOUR_MS)
        used += snprintf(out.text, sizeof(out.text), "%" PRId64 "h", ms / HOUR_MS);
    if (ms % HOUR_MS >= MINUTE_MS)
        used += snprintf(out.text + used, sizeof(out.text) - (size_t)used, "%dm", (int)(ms % HOUR_MS / MINUTE_MS));
    if (ms % MINUTE_MS || !used)
        snprintf(out.text + used, sizeof(out.text) - (size_t)used, "%gs", (double)(ms % MINUTE_MS) / SECOND_MS);
    return out;
}
