#include "jobs/policy/prices.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define NANOUSD_PER_USD INT64_C(1000000000)
#define PRICED_TOKENS 1000000
/* So that no reply, whatever it states, can overflow a sum. */
#define CALL_MAX_NANOUSD (1000000 * NANOUSD_PER_USD)

enum { WHOLE_DIGITS_MAX = 9, DECIMALS_MAX = 9, MODEL_MAX_BYTES = 200 };

static bool usd_parse(const char *text, int64_t *nanousd, struct error *err)
{
    const char *whole = text + (*text == '$');
    size_t digits = strspn(whole, DIGITS);
    const char *fraction = whole + digits + (whole[digits] == '.');
    size_t decimals = strspn(fraction, DIGITS);
    if (fraction[decimals] || digits + decimals == 0 || digits > WHOLE_DIGITS_MAX || decimals > DECIMALS_MAX)
        return error_invalid(err,
                             "\"%.100s\" is not an amount in US dollars; write it like 3 or 0.25, with up to %d digits "
                             "on each side of the point",
                             text, DECIMALS_MAX);
    *nanousd = 0;
    for (size_t i = 0; i < digits; i++)
        *nanousd = *nanousd * 10 + (whole[i] - '0');
    for (size_t i = 0; i < DECIMALS_MAX; i++)
        *nanousd = *nanousd * 10 + (i < decimals ? fraction[i] - '0' : 0);
    return true;
}

static bool check_usd(const char *text, struct error *err)
{
    return usd_parse(text, &(int64_t){0}, err);
}

static bool check_model(const char *pattern, struct error *err)
{
    return strlen(pattern) <= MODEL_MAX_BYTES ||
           error_invalid(err, "a model's name may have at most %d bytes", MODEL_MAX_BYTES);
}

const struct shape usd_shape = {.kind = SHAPE_TEXT, .least = 1, .check = check_usd};

static const struct field price_fields[] = {
    REQUIRED_FIELD("input", &usd_shape, "US dollars for a million input tokens"),
    FIELD("cached_input", &usd_shape, "For a million that are read from the cache; default: input"),
    FIELD("cache_write", &usd_shape, "For a million that are written to the cache; default: input"),
    REQUIRED_FIELD("output", &usd_shape, "For a million output tokens, with those of reasoning"),
    {0},
};

const struct shape prices_shape = {.kind = SHAPE_MAP, .check = check_model, .item = RECORD_OF(price_fields)};
const struct shape models_shape = {.kind = SHAPE_LIST, .least = 1, .item = CHECKED_TEXT(check_model)};

int64_t usd_at(const json_t *object, const char *key, int64_t fallback)
{
    const char *text = json_text_at(object, key);
    int64_t nanousd;
    return text && usd_parse(text, &nanousd, IGNORED_ERROR) ? nanousd : fallback;
}

struct unit_text usd_text(int64_t nanousd)
{
    struct unit_text out;
    int size = snprintf(out.text, sizeof(out.text), "%" PRId64 ".%09" PRId64, nanousd / NANOUSD_PER_USD,
                        nanousd % NANOUSD_PER_USD);
    while (out.text[size - 1] == '0')
        size--;
    out.text[size - (out.text[size - 1] == '.')] = '\0';
    return out;
}

/* 0 if the pattern does not match, and more the more it says of the name. */
static size_t closeness(const char *pattern, const char *model)
{
    if (same_text(pattern, model))
        return SIZE_MAX;
    if (!model || fnmatch(pattern, model, 0) != 0)
        return 0;
    size_t letters = 1;
    for (const char *c = pattern; *c; c++)
        letters += *c != '*';
    return letters;
}

bool models_match(const json_t *patterns, const char *model)
{
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (closeness(json_string_value(json_array_get(patterns, i)), model))
            return true;
    return false;
}

const json_t *price_find(const json_t *prices, const char *asked, const char *answered)
{
    const char *const models[] = {answered, asked};
    const json_t *best = NULL;
    size_t best_closeness = 0;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        const char *pattern;
        json_t *price;
        json_object_foreach ((json_t *)prices, pattern, price) {
            size_t found = closeness(pattern, models[i]);
            if (found > best_closeness) {
                best = price;
                best_closeness = found;
            }
        }
    }
    return best;
}

int64_t price_apply(const json_t *price, struct token_counts tokens)
{
    int64_t plain = usd_at(price, "input", 0);
    int64_t cached = usd_at(price, "cached_input", plain), written = usd_at(price, "cache_write", plain);
    int64_t plain_tokens = tokens.input - tokens.cached_input - tokens.cache_write - tokens.estimated_input;
    const struct {
        int64_t tokens, price;
    } parts[] = {
        {max64(plain_tokens, 0), plain},
        {tokens.cached_input, cached},
        {tokens.cache_write, written},
        {tokens.estimated_input, max64(plain, max64(cached, written))},
        {tokens.output, usd_at(price, "output", 0)},
    };
    __int128_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        sum += (__int128_t)parts[i].tokens * parts[i].price;
    sum = (sum + PRICED_TOKENS - 1) / PRICED_TOKENS;
    return sum > CALL_MAX_NANOUSD ? CALL_MAX_NANOUSD : (int64_t)sum;
}
