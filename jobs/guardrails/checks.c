#include "jobs/guardrails/checks.h"

#include "jobs/base/buffer.h"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

/* ISO/IEC 7812. Separators are passed over. */
static size_t check_luhn(const char *text, size_t size)
{
    size_t sum = 0, digits = 0;
    for (size_t i = size; i-- > 0;) {
        if (!is_digit(text[i]))
            continue;
        size_t value = (size_t)(text[i] - '0') << (digits++ % 2);
        sum += value / 10 + value % 10;
    }
    return sum > 0 && sum % 10 == 0 ? size : 0;
}

static int modulo_97(int remainder, char c)
{
    return is_digit(c) ? (remainder * 10 + c - '0') % 97 : (remainder * 100 + (c | 0x20) - 'a' + 10) % 97;
}

/* ISO 13616: with its first four characters moved to the end, the number leaves 1. A word in capitals may follow a
 * spaced number, so each group is tried as the last. */
static size_t check_iban(const char *text, size_t size)
{
    enum { HEAD = 4, SHORTEST = 15 };
    size_t valid = 0, characters = HEAD;
    int remainder = 0;
    for (size_t i = HEAD; i < size; i++) {
        if (!is_digit(text[i]) && !is_letter(text[i]))
            continue;
        remainder = modulo_97(remainder, text[i]);
        if (++characters < SHORTEST || (i + 1 < size && text[i + 1] != ' '))
            continue;
        int whole = remainder;
        for (size_t j = 0; j < HEAD; j++)
            whole = modulo_97(whole, text[j]);
        if (whole == 1)
            valid = i + 1;
    }
    return valid;
}

/* Letters and digits both, which sets most real passwords apart from variable names, counts and placeholders. */
static size_t check_mixed(const char *text, size_t size)
{
    bool letter = false, digit = false;
    for (size_t i = 0; i < size && !(letter && digit); i++) {
        letter |= is_letter(text[i]);
        digit |= is_digit(text[i]);
    }
    return letter && digit ? size : 0;
}

const char *const check_names[] = {"luhn", "iban", "mixed", NULL};

check_fn *check_named(const char *name)
{
    static check_fn *const checks[] = {check_luhn, check_iban, check_mixed};
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (same_text(name, check_names[i]))
            return checks[i];
    return NULL;
}
