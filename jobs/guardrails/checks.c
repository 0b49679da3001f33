#include "jobs/guardrails/checks.h"

#include <stdio.h>
#include <string.h>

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

/* One hash in 97 passes the checksum, so in lower case a number must also have its country's length. */
static bool has_registered_length(const char *text, size_t characters)
{
    static const char lengths[] =
        "ad24 ae23 al28 at20 az28 ba20 be16 bg22 bh22 br29 by28 ch21 cr22 cy28 cz24 de22 dk18 do28 ee20 eg29 es24 fi18 "
        "fo18 fr27 gb22 ge22 gi23 gl18 gr27 gt28 hr21 hu28 ie22 il23 iq23 is26 it27 jo30 kw30 kz20 lb28 lc32 li21 lt20 "
        "lu20 lv21 ly25 mc27 md24 me22 mk19 mr27 mt31 mu30 nl18 no15 pk24 pl28 ps29 pt25 qa29 ro24 rs22 ru33 sa24 sc31 "
        "sd18 se24 si19 sk24 sm27 st25 sv28 tl23 tn24 tr26 ua29 va22 vg24 xk20";
    char wanted[32];
    snprintf(wanted, sizeof(wanted), "%c%c%zu", text[0] | 0x20, text[1] | 0x20, characters);
    return strstr(lengths, wanted);
}

/* ISO 13616: with its first four characters moved to the end, the number leaves 1. A word in capitals may follow a
 * spaced number, so each group is tried as the last. */
static size_t check_iban(const char *text, size_t size)
{
    enum { HEAD = 4, SHORTEST = 15 };
    size_t valid = 0, characters = HEAD;
    int remainder = 0;
    bool lower = size >= HEAD && (text[0] >= 'a' || text[1] >= 'a');
    for (size_t i = HEAD; i < size; i++) {
        if (!is_digit(text[i]) && !is_letter(text[i]))
            continue;
        remainder = modulo_97(remainder, text[i]);
        lower |= text[i] >= 'a';
        if (++characters < SHORTEST || (i + 1 < size && text[i + 1] != ' '))
            continue;
        int whole = remainder;
        for (size_t j = 0; j < HEAD; j++)
            whole = modulo_97(whole, text[j]);
        if (whole == 1 && (!lower || has_registered_length(text, characters)))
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
