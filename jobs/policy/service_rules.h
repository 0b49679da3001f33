/* What a job may do with a service: which calls, how fast and how much. Pure functions. */
#pragma once

#include "jobs/policy/prices.h"

#define NO_BUDGET INT64_MAX

enum budget_unit { BUDGET_CALLS, BUDGET_TOKENS, BUDGET_NANOUSD, BUDGET_UNITS };

/* What may be spent, where each amount may be NO_BUDGET; or what has been. */
struct budget {
    int64_t amounts[BUDGET_UNITS];
};

/* Its fields are in the order of enum budget_unit. */
extern const struct shape budget_shape;

/* A value of budget_shape, or NULL for none. */
struct budget budget_from_json(const json_t *json);
/* The lower of each limit. */
struct budget budget_lower(struct budget a, struct budget b);
bool budget_is_set(struct budget budget);
/* "50 calls", "1000 tokens" or "$0.25". */
struct unit_text budget_text(struct budget budget, enum budget_unit unit);

/* A service's `usage`: where its replies state their tokens, in the keys of a format in the gateway's usage.json. */
extern const struct shape usage_shape;

/* At most `calls` in any stretch of `period_ms`. */
struct rate {
    int64_t calls;
    int64_t period_ms;
};

/* 5/s, 100/min, 10/h or 3/10s. */
MUST_CHECK bool rate_parse(const char *text, struct rate *out, struct error *err);
MUST_CHECK bool rate_check(const char *text, struct error *err);

/* A pattern is "METHOD /path". The method may be *, and a * in the path stands for any text. */
MUST_CHECK bool call_pattern_check(const char *pattern, struct error *err);
/* `patterns` is an array. `path` is below the service's URL, and has no query. */
bool call_patterns_match(const json_t *patterns, const char *method, const char *path);
