/* What the calls to a service cost, by the `prices` in its policy. Pure functions. Money is counted in nanodollars,
 * billionths of a US dollar, so that sums are exact. */
#pragma once

#include "jobs/base/units.h"
#include "jobs/yaml/schema.h"

/* An amount in dollars, such as 0.25. It is kept as text. */
extern const struct shape usd_shape;
/* From a model's name, or a pattern for names, to its price. */
extern const struct shape prices_shape;
/* A list of such names and patterns. */
extern const struct shape models_shape;

/* A member of usd_shape in nanodollars, or `fallback`. */
int64_t usd_at(const json_t *object, const char *key, int64_t fallback);
/* In dollars, exact, with no sign: 3 or 0.25. */
struct unit_text usd_text(int64_t nanousd);

/* A value of models_shape. In a pattern, * stands for any text. */
bool models_match(const json_t *patterns, const char *model);

/* The price, borrowed from `prices`, of the entry that fits either name best: a name before a pattern, and a longer
 * pattern before a shorter. Between equals, the model that answered wins. Either name may be NULL, and so may the
 * result. */
const json_t *price_find(const json_t *prices, const char *asked, const char *answered);

struct token_counts {
    int64_t input; /* all of it: the next three are parts */
    int64_t cached_input;
    int64_t cache_write;
    int64_t estimated_input; /* of no known kind, so it costs what the dearest kind does */
    int64_t output;
};

/* In nanodollars, rounded up. */
int64_t price_apply(const json_t *price, struct token_counts tokens);
