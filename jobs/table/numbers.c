#include "jobs/table/numbers.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "jobs/base/buffer.h"

#define DIGITS "0123456789"

enum { WHOLE_DIGITS_MAX = 18, REAL_DIGITS_MAX = 15, UNIT = 1 };

static const char *const units[] = {"%", "$", "€", "£", "¥", "￥", "₹", "₩", "₽", "₺", "₪", "％"};

static const char *unit_at(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (starts_with(text, units[i]))
            return units[i];
    return NULL;
}

static int32_t ascii_twin(int32_t code)
{
    if (code >= 0xff01 && code <= 0xff5e) /* full width */
        return code - 0xfee0;
    if (code == 0xa0 || code == 0x2009 || code == 0x202f || code == 0x3000)
        return ' ';
    return code == 0x2212 || code == 0x2013 ? '-' : code == 0x2019 ? '\'' : code;
}

/* The cell in ASCII, with UNIT in the place of its unit. */
static bool respell(const char *cell, char out[NUMBER_BYTES_MAX], const char **unit)
{
    size_t size = 0;
    for (utf8proc_ssize_t used; *cell; cell += used) {
        int32_t code = (unsigned char)*cell;
        used = code < 0x80 ? 1 : utf8proc_iterate((const uint8_t *)cell, -1, &code);
        const char *found = code >= '0' && code < 0x80 ? NULL : unit_at(cell);
        code = ascii_twin(code);
        if (used < 1 || size + 2 >= NUMBER_BYTES_MAX || (found ? *unit != NULL : code < ' ' || code > '~'))
            return false;
        *unit = found ? found : *unit;
        out[size++] = (char)(found ? UNIT : code);
    }
    out[size] = 0;
    return true;
}

static char *trim(char *text)
{
    size_t size = strlen(text);
    while (size && (text[size - 1] == ' ' || text[size - 1] == UNIT))
        text[--size] = 0;
    return text + strspn(text, (const char[]){' ', UNIT, 0});
}

/* Gives what is left, and writes a minus to the number. */
static char *take_sign(char *text, struct number *out)
{
    text = trim(text);
    size_t size = strlen(text);
    bool brackets = size > 2 && text[0] == '(' && text[size - 1] == ')';
    bool leads = text[0] == '-' || text[0] == '+', trails = !leads && size > 1 && text[size - 1] == '-';
    out->plus = text[0] == '+';
    out->plain[0] = brackets || trails || text[0] == '-' ? '-' : 0;
    if (brackets || trails)
        text[size - 1] = 0;
    return trim(text + (brackets || leads));
}

/* Groups have three digits, or two before the last as in India. NULL for any other grouping. */
static const char *take_whole_part(const char *at, char decimal_mark, char *digits)
{
    size_t size = strspn(at, DIGITS), group = 3;
    char mark = at[size];
    memcpy(digits, at, size);
    if (!mark || mark == decimal_mark || !strchr(".,' ", mark))
        return at + size;
    if (!size || size > 3 || *at == '0')
        return NULL;
    for (at += size; *at == mark; at += 1 + group, size += group) {
        group = strspn(at + 1, DIGITS);
        if (group != 3 && !(group == 2 && mark == ','))
            return NULL;
        memcpy(digits + size, at + 1, group);
    }
    return group == 3 ? at : NULL;
}

/* With three digits and no sign it is more likely part of a hash. */
static size_t exponent_size(const char *at)
{
    if (*at != 'e' && *at != 'E')
        return 0;
    size_t sign = at[1] == '+' || at[1] == '-', digits = strspn(at + 1 + sign, DIGITS);
    return digits && digits <= 2 + sign ? 1 + sign + digits : 0;
}

static bool is_ip_address(const char *text)
{
    size_t parts = 0;
    for (char *end; isdigit((unsigned char)*text) && strtol(text, &end, 10) < 256; text = end + (*end == '.'))
        parts++;
    return parts == 4 && !*text;
}

bool number_read(const char *cell, char decimal_mark, struct number *out)
{
    char ascii[NUMBER_BYTES_MAX];
    *out = (struct number){0};
    if (!respell(cell, ascii, &out->unit) || is_ip_address(ascii))
        return false;
    if (out->unit && same_text(trim(ascii), "-")) { /* how the accounting format shows zero */
        out->plain[0] = '0';
        out->whole = true;
        return true;
    }
    if (ends_with(ascii, (const char[]){decimal_mark, '-', 0})) /* a round price: 30,- */
        ascii[strlen(ascii) - 1] = '0';
    const char *at = take_sign(ascii, out);
    char *digits = out->plain + strlen(out->plain);
    if (strcasecmp(at, "inf") == 0 || strcasecmp(at, "infinity") == 0) {
        memcpy(digits, "inf", sizeof("inf"));
        return true;
    }
    if (!(at = take_whole_part(at, decimal_mark, digits)))
        return false;
    size_t whole = strlen(digits), marked = *at == decimal_mark, fraction = marked ? strspn(at + 1, DIGITS) : 0;
    size_t exponent = exponent_size(at + marked + fraction);
    if (!(whole + fraction) || at[marked + fraction + exponent] || (marked && !fraction && decimal_mark == ','))
        return false;
    snprintf(digits + whole, NUMBER_BYTES_MAX - 1 - whole, "%s%s", marked ? "." : "", at + marked);
    out->whole = !marked && !exponent;
    out->is_code = (whole > 1 && *digits == '0') || whole > (out->whole ? WHOLE_DIGITS_MAX : REAL_DIGITS_MAX);
    return true;
}

bool cell_is_number(const char *cell)
{
    struct number number;
    return number_read(cell, '.', &number) || number_read(cell, ',', &number);
}

bool cell_is_missing(const char *cell)
{
    static const char *const marks[] = {"NA",    "N/A",     "n.a.",  "NaN",    "<NA>",   "null",    "None", "nil",
                                        "\\N",   "-",       "--",    "–",      "—",      "?",       ".",    "#N/A",
                                        "#NUM!", "#DIV/0!", "#REF!", "#NAME?", "#NULL!", "#VALUE!", "#NV",  "#WERT!"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strcasecmp(cell, marks[i]) == 0)
            return true;
    return false;
}
