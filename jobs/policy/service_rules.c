#include "jobs/policy/service_rules.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"

enum { RATE_CALLS_MAX = 100000, USAGE_PATH_NAMES_MAX = 4 };

static const struct shape amount = {.kind = SHAPE_INTEGER, .most = INT64_C(1000000000000)};

static const struct field budget_fields[] = {
    FIELD("calls", &amount, "The most calls"),
    FIELD("tokens", &amount, "The most tokens, input and output together"),
    FIELD("usd", &usd_shape, "The most US dollars, by the service's prices"),
    {0},
};

const struct shape budget_shape = {.kind = SHAPE_RECORD, .fields = budget_fields};

struct budget budget_from_json(const json_t *json)
{
    return (struct budget){{json_integer_at(json, "calls", NO_BUDGET), json_integer_at(json, "tokens", NO_BUDGET),
                            usd_at(json, "usd", NO_BUDGET)}};
}

struct budget budget_lower(struct budget a, struct budget b)
{
    for (enum budget_unit unit = 0; unit < BUDGET_UNITS; unit++)
        a.amounts[unit] = min64(a.amounts[unit], b.amounts[unit]);
    return a;
}

bool budget_is_set(struct budget budget)
{
    for (enum budget_unit unit = 0; unit < BUDGET_UNITS; unit++)
        if (budget.amounts[unit] != NO_BUDGET)
            return true;
    return false;
}

struct unit_text budget_text(struct budget budget, enum budget_unit unit)
{
    struct unit_text out;
    if (unit == BUDGET_NANOUSD)
        snprintf(out.text, sizeof(out.text), "$%.40s", usd_text(budget.amounts[unit]).text);
    else
        snprintf(out.text, sizeof(out.text), "%" PRId64 " %.20s", budget.amounts[unit], budget_fields[unit].name);
    return out;
}

static bool check_usage_path(const char *path, struct error *err)
{
    int names = 1;
    for (const char *dot = path; (dot = strchr(dot, '.')); dot++)
        names++;
    bool has_empty_name = !*path || *path == '.' || ends_with(path, ".") || strstr(path, "..");
    if (names > USAGE_PATH_NAMES_MAX || has_empty_name || strpbrk(path, "$[] "))
        return error_invalid(err,
                             "\"%.100s\" is not a path in a reply; write up to %d names joined by dots, such as "
                             "stats.tokens_in, and none inside a list",
                             path, USAGE_PATH_NAMES_MAX);
    return true;
}

static const struct shape usage_paths = {.kind = SHAPE_LIST, .item = CHECKED_TEXT(check_usage_path)};

static const struct field usage_fields[] = {
    FIELD("input", &usage_paths, "The path of the input tokens, such as stats.tokens_in; several add up"),
    FIELD("output", &usage_paths, "The path of the output tokens"),
    FIELD("total", &usage_paths, "The path of both together"),
    FIELD("cached_input", &usage_paths, "The path of those input tokens that were read from the cache"),
    FIELD("cache_write", &usage_paths, "The path of those that were written to it"),
    {0},
};

const struct shape usage_shape = {.kind = SHAPE_RECORD, .fields = usage_fields};

static bool period_parse(const char *text, int64_t *period_ms, struct error *err)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"s", SECOND_MS},   {"sec", SECOND_MS},    {"second", SECOND_MS}, {"m", MINUTE_MS},
                 {"min", MINUTE_MS}, {"minute", MINUTE_MS}, {"h", HOUR_MS},        {"hour", HOUR_MS}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (same_text(text, units[i].name)) {
            *period_ms = units[i].ms;
            return true;
        }
    }
    return duration_parse(text, period_ms, err) && *period_ms > 0 && *period_ms <= HOUR_MS;
}

bool rate_parse(const char *text, struct rate *out, struct error *err)
{
    const char *slash = strchrnul(text, '/');
    OWNED_MEMORY char *count = xstrndup(text, (size_t)(slash - text));
    struct rate rate;
    if (!*slash || !integer_parse(count, 1, RATE_CALLS_MAX, &rate.calls, err) ||
        !period_parse(slash + 1, &rate.period_ms, err))
        return error_invalid(err,
                             "\"%.100s\" is not a rate; write it like 5/s, 100/min or 1/10s, with 1 to %d calls in up "
                             "to an hour (for a day, use daily_budget)",
                             text, RATE_CALLS_MAX);
    *out = rate;
    return true;
}

bool rate_check(const char *text, struct error *err)
{
    return rate_parse(text, &(struct rate){0}, err);
}

bool call_pattern_check(const char *pattern, struct error *err)
{
    size_t size = pattern[0] == '*' ? 1 : strspn(pattern, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    const char *path = pattern + size + strspn(pattern + size, " ");
    return (size && pattern[size] == ' ' && (*path == '/' || *path == '*') && !strpbrk(path, " \t?#[\\")) ||
           error_invalid(err,
                         "\"%.100s\" is not a method and a path; write it like POST /chat/completions or GET /models*, "
                         "with the method in capitals, the path below the service's url, and no query",
                         pattern);
}

bool call_patterns_match(const json_t *patterns, const char *method, const char *path)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        size_t size = strcspn(pattern, " ");
        bool same_method = pattern[0] == '*' || (strlen(method) == size && strncmp(pattern, method, size) == 0);
        if (same_method && fnmatch(pattern + size + strspn(pattern + size, " "), path, 0) == 0)
            return true;
    }
    return false;
}
