#include "jobs/sanitise/json_scan.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <utf8proc.h>

/* Each state is named for what comes next. */
enum state {
    VALUE,
    VALUE_OR_CLOSE,
    KEY,
    KEY_OR_CLOSE,
    COLON,
    AFTER_VALUE,
    LITERAL,
    STRING,
    FIRST_DIGIT,
    AFTER_ZERO,
    MORE_DIGITS,
    FIRST_FRACTION,
    MORE_FRACTION,
    EXPONENT_SIGN,
    FIRST_EXPONENT,
    MORE_EXPONENT,
};

enum { ESCAPE_SIZE = 6 };

static bool refuse(const struct json_scan *scan, const char *cause, struct error *err)
{
    return error_invalid(err, "not valid %s at line %" PRId64 ", column %" PRId64 ": %s",
                         scan->lines ? "JSON Lines" : "JSON", scan->line_feeds + 1, scan->column + 1, cause);
}

/* The value of \uXXXX, or -1. */
static int32_t escape_value(const char *text)
{
    int32_t value = 0;
    for (size_t i = 2; i < ESCAPE_SIZE; i++) {
        int digit = (unsigned char)text[i];
        if (!isxdigit(digit))
            return -1;
        value = value * 16 + (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return text[0] == '\\' && text[1] == 'u' ? value : -1;
}

int32_t json_surrogate_pair(const char *text, size_t size)
{
    if (size < JSON_PAIR_SIZE)
        return 0;
    int32_t high = escape_value(text) - 0xd800, low = escape_value(text + ESCAPE_SIZE) - 0xdc00;
    return high >= 0 && high < 0x400 && low >= 0 && low < 0x400 ? 0x10000 + high * 0x400 + low : 0;
}

/* Passes on the first `size` bytes of the unit as one character. */
static void take_unit(struct json_scan *scan, int32_t code_point, size_t size)
{
    /* Two halves with something removed between them must not join into a character that was never checked. */
    bool lone = code_point >= 0xd800 && code_point <= 0xdfff;
    if (scan->cleaner && lone)
        cleaner_count(scan->cleaner, REMOVED_SURROGATE, 1);
    if (scan->cleaner)
        cleaner_put(scan->cleaner, lone ? 0xfffd : code_point, lone ? "\\ufffd" : scan->unit, size);
    if (scan->keys && scan->in_key) {
        uint8_t bytes[4];
        buffer_append(&scan->keys->key, bytes, (size_t)utf8proc_encode_char(lone ? 0xfffd : code_point, bytes));
    }
    scan->unit_size -= size;
    memmove(scan->unit, scan->unit + size, scan->unit_size);
}

/* Takes what it can from a unit that starts with a backslash. */
static bool settle_escape(struct json_scan *scan, struct error *err)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *unit = scan->unit;
    size_t size = scan->unit_size;
    if (size >= 2 && unit[1] != 'u') {
        const char *letter = memchr(letters, unit[1], sizeof(letters) - 1);
        if (!letter)
            return refuse(scan, "unknown escape; write \\\\ for a backslash", err);
        take_unit(scan, meanings[letter - letters], 2);
        return true;
    }
    if (size < ESCAPE_SIZE)
        return true;
    int32_t value = escape_value(unit), pair = json_surrogate_pair(unit, size);
    if (value < 0)
        return refuse(scan, "\\u needs four hex digits", err);
    bool may_pair = value >= 0xd800 && value < 0xdc00 && (size < 8 || unit[7] == 'u');
    if (may_pair && size < JSON_PAIR_SIZE)
        return true;
    take_unit(scan, pair ? pair : value, pair ? JSON_PAIR_SIZE : ESCAPE_SIZE);
    return settle_escape(scan, err);
}

static bool settle_utf8(struct json_scan *scan, struct error *err)
{
    uint8_t lead = (uint8_t)scan->unit[0];
    size_t size = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    int32_t code_point;
    if (scan->unit_size < size)
        return true;
    if (utf8proc_iterate((const uint8_t *)scan->unit, (utf8proc_ssize_t)size, &code_point) <= 0)
        return refuse(scan, "the bytes are not UTF-8", err);
    take_unit(scan, code_point, size);
    return true;
}

static bool string_byte(struct json_scan *scan, char byte, struct error *err)
{
    if (scan->unit_size == ESCAPE_SIZE && byte != '\\') /* a first half that nothing completes */
        take_unit(scan, escape_value(scan->unit), ESCAPE_SIZE);
    if ((uint8_t)byte < ' ')
        return refuse(scan, "a string holds a raw line break or control character", err);
    if (!scan->unit_size && byte == '"') {
        scan->state = scan->in_key ? COLON : AFTER_VALUE;
        if (scan->keys && scan->in_key)
            json_keys_add(scan->keys, scan->depth, scan->line_feeds + 1);
        if (scan->cleaner) {
            cleaner_break(scan->cleaner);
            buffer_append(&scan->cleaner->out, &byte, 1);
        }
        return true;
    }
    scan->unit[scan->unit_size++] = byte;
    return scan->unit[0] == '\\' ? settle_escape(scan, err) : settle_utf8(scan, err);
}

/* The state after a byte of a number; AFTER_VALUE when the number ended before it, and VALUE when it broke off. */
static enum state number_step(enum state state, char byte)
{
    bool digit = byte >= '0' && byte <= '9', exponent = byte == 'e' || byte == 'E';
    switch (state) {
    case FIRST_DIGIT:
        return byte == '0' ? AFTER_ZERO : digit ? MORE_DIGITS : VALUE;
    case AFTER_ZERO:
    case MORE_DIGITS:
        if (digit)
            return state == MORE_DIGITS ? MORE_DIGITS : VALUE;
        return byte == '.' ? FIRST_FRACTION : exponent ? EXPONENT_SIGN : AFTER_VALUE;
    case FIRST_FRACTION:
        return digit ? MORE_FRACTION : VALUE;
    case MORE_FRACTION:
        return digit ? MORE_FRACTION : exponent ? EXPONENT_SIGN : AFTER_VALUE;
    case EXPONENT_SIGN:
        return byte == '+' || byte == '-' ? FIRST_EXPONENT : digit ? MORE_EXPONENT : VALUE;
    default:
        return digit ? MORE_EXPONENT : state == MORE_EXPONENT ? AFTER_VALUE : VALUE;
    }
}

static void start_non_finite(struct json_scan *scan, char byte)
{
    scan->literal = byte == 'N' ? "aN" : "nfinity";
    scan->state = LITERAL;
    scan->in_non_finite = true;
    if (!scan->non_finite_line)
        scan->non_finite_line = scan->line_feeds + 1;
}

static bool start_value(struct json_scan *scan, char byte, struct error *err)
{
    scan->in_key = false;
    if (byte == '{' || byte == '[') {
        if (scan->depth == JSON_LEVELS_MAX)
            return refuse(scan, "nested deeper than the limit of 1000 levels", err);
        scan->in_object[++scan->depth] = byte == '{';
        scan->state = byte == '{' ? KEY_OR_CLOSE : VALUE_OR_CLOSE;
    } else if (byte == 't' || byte == 'f' || byte == 'n') {
        scan->literal = byte == 't' ? "rue" : byte == 'f' ? "alse" : "ull";
        scan->state = LITERAL;
    } else if (scan->allows_non_finite && (byte == 'N' || byte == 'I')) {
        start_non_finite(scan, byte);
    } else {
        scan->state = byte == '"' ? STRING : byte == '-' ? FIRST_DIGIT : (int)number_step(FIRST_DIGIT, byte);
    }
    return scan->state != VALUE ||
           refuse(scan, "expected a value (JSON has no comments, single quotes or trailing commas)", err);
}

static bool space_byte(struct json_scan *scan, char byte, struct error *err)
{
    if (byte != '\n')
        return true;
    if (scan->lines && scan->depth)
        return refuse(scan, "the line ends inside a value", err);
    if (scan->lines)
        scan->state = VALUE;
    scan->line_feeds++;
    scan->column = -1;
    if (scan->cleaner)
        scan->cleaner->line_feeds++;
    return true;
}

static bool token_byte(struct json_scan *scan, char byte, struct error *err)
{
    enum state state = scan->state;
    bool in_object = scan->in_object[scan->depth];
    bool may_close = state == AFTER_VALUE || state == VALUE_OR_CLOSE || state == KEY_OR_CLOSE;
    if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n')
        return space_byte(scan, byte, err);
    if (may_close && scan->depth && byte == (in_object ? '}' : ']')) {
        if (scan->keys && !json_keys_close(scan->keys, scan->depth, err))
            return false;
        scan->depth--;
        scan->state = AFTER_VALUE;
        return true;
    }
    switch (state) {
    case KEY:
    case KEY_OR_CLOSE:
        scan->in_key = true;
        scan->state = STRING;
        return byte == '"' || refuse(scan, "expected a key in double quotes", err);
    case COLON:
        scan->state = VALUE;
        return byte == ':' || refuse(scan, "expected a colon", err);
    case AFTER_VALUE:
        if (!scan->depth)
            return refuse(scan,
                          scan->lines ? "more follows the value on its line"
                                      : "more follows the value (one value a line is `type: jsonl`)",
                          err);
        scan->state = in_object ? KEY : VALUE;
        return byte == ',' || refuse(scan, in_object ? "expected a comma or }" : "expected a comma or ]", err);
    default:
        return start_value(scan, byte, err);
    }
}

static bool structure_byte(struct json_scan *scan, char byte, struct error *err)
{
    if (scan->state == LITERAL) {
        if (!scan->literal || byte != *scan->literal++)
            return refuse(scan, "expected true, false or null", err);
        scan->state = *scan->literal ? LITERAL : AFTER_VALUE;
        return true;
    }
    if (scan->state == FIRST_DIGIT && byte == 'I' && scan->allows_non_finite) {
        start_non_finite(scan, byte);
        return true;
    }
    if (scan->state >= FIRST_DIGIT) {
        scan->state = (int)number_step(scan->state, byte);
        if (scan->state != AFTER_VALUE)
            return scan->state != VALUE || refuse(scan, "the number is malformed", err);
    }
    return token_byte(scan, byte, err);
}

/* Passes on the ordinary ASCII of a string in one piece, and gives its size. */
static size_t string_run(struct json_scan *scan, const char *text, size_t size)
{
    size_t run = 0;
    while (run < size && text[run] >= ' ' && text[run] <= '~' && text[run] != '"' && text[run] != '\\')
        run++;
    if (scan->cleaner)
        cleaner_put_text(scan->cleaner, text, run);
    if (scan->keys && scan->in_key)
        buffer_append(&scan->keys->key, text, run);
    scan->column += (int64_t)run;
    return run;
}

bool json_scan_feed(void *context, const void *data, size_t size, struct error *err)
{
    struct json_scan *scan = context;
    for (const char *at = data, *end = at + size; at < end;) {
        const char *start = at;
        for (; at < end && scan->state != STRING; at++, scan->column++)
            if (!structure_byte(scan, *at, err))
                return false;
        if (scan->cleaner && at > start)
            buffer_append(&scan->cleaner->out, start, (size_t)(at - start));
        if (!scan->unit_size)
            at += string_run(scan, at, (size_t)(end - at));
        if (at == end)
            break;
        if (!string_byte(scan, *at, err))
            return false;
        scan->column += (*at++ & 0xc0) != 0x80;
    }
    return true;
}

bool json_scan_finish(struct json_scan *scan, struct error *err)
{
    enum state state = scan->state >= FIRST_DIGIT ? number_step(scan->state, ' ') : (enum state)scan->state;
    if (!scan->depth && scan->state == VALUE)
        return scan->lines || refuse(scan, "there is no value", err);
    return (!scan->depth && state == AFTER_VALUE) || refuse(scan, "the text ends inside a value", err);
}

bool json_is_valid(const void *data, size_t size)
{
    struct json_scan scan = {0};
    struct error ignored;
    return size && json_scan_feed(&scan, data, size, &ignored) && json_scan_finish(&scan, &ignored);
}

bool json_null_non_finite(const char *text, size_t size, struct buffer *out, int64_t *line)
{
    struct json_scan scan = {.allows_non_finite = true};
    struct error ignored;
    size_t copied = 0, fed = 0;
    /* Each spelling ends with N or y, so the text is fed up to each of those. */
    for (size_t end = 1; end <= size; end++) {
        if (end < size && text[end - 1] != 'N' && text[end - 1] != 'y')
            continue;
        if (!json_scan_feed(&scan, text + fed, end - fed, &ignored))
            return false;
        fed = end;
        if (!scan.in_non_finite || scan.state == LITERAL)
            continue;
        size_t start = end - strlen(text[end - 1] == 'N' ? "NaN" : "Infinity");
        buffer_append(out, text + copied, start - (start && text[start - 1] == '-') - copied);
        buffer_add(out, "null");
        copied = end;
        scan.in_non_finite = false;
    }
    buffer_append(out, text + copied, size - copied);
    *line = scan.non_finite_line;
    return json_scan_finish(&scan, &ignored);
}
