#include "jobs/sanitise/json_scan.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <utf8proc.h>

#include "jobs/base/text.h"

#define DIGITS "0123456789"
#define NO_VALUE "expected a value (JSON has no comments, single quotes or trailing commas)"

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
    if (scan->keys && scan->expected == EXPECT_COLON) {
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

static bool string_byte(struct json_scan *scan, enum json_byte kind, char byte, struct error *err)
{
    if (scan->unit_size == ESCAPE_SIZE && byte != '\\') /* the first half of a pair, which nothing completes */
        take_unit(scan, escape_value(scan->unit), ESCAPE_SIZE);
    if ((uint8_t)byte < ' ')
        return refuse(scan, "a string holds a raw line break or control character", err);
    if (kind == JSON_BYTE_STRING) {
        scan->unit[scan->unit_size++] = byte;
        if (scan->unit[0] == '\\')
            return settle_escape(scan, err);
        return settle_utf8(scan, err);
    }
    if (scan->unit_size)
        return refuse(scan, "the string ends inside a character or an escape", err);
    if (scan->keys && scan->expected == EXPECT_COLON)
        json_keys_add(scan->keys, (int)scan->lexer.depth, scan->line_feeds + 1);
    if (scan->cleaner)
        cleaner_break(scan->cleaner);
    return true;
}

static bool is_number(const char *word)
{
    word += *word == '-';
    size_t digits = strspn(word, DIGITS);
    if (!digits || (*word == '0' && digits > 1))
        return false;
    word += digits;
    if (*word == '.' && isdigit((uint8_t)word[1]))
        word += 1 + strspn(word + 1, DIGITS);
    if (*word != 'e' && *word != 'E')
        return !*word;
    word += 1 + (word[1] == '+' || word[1] == '-');
    return *word && !word[strspn(word, DIGITS)];
}

/* The size of the NaN, Infinity or -Infinity that `word` starts with, or 0. */
static size_t non_finite_size(const char *word)
{
    if (starts_with(word, "NaN"))
        return strlen("NaN");
    size_t sign = *word == '-';
    return starts_with(word + sign, "Infinity") ? sign + strlen("Infinity") : 0;
}

static void add_to_word(struct json_scan *scan, char byte)
{
    size_t size = scan->word_size;
    bool third_digit = size >= 2 && isdigit((uint8_t)byte) && strspn(scan->word + size - 2, DIGITS) == 2;
    if (third_digit || size + 1 == sizeof(scan->word)) /* no valid word fills it */
        return;
    scan->word[scan->word_size++] = (char)(byte ? byte : '?');
    scan->word[scan->word_size] = 0;
}

static bool end_word(struct json_scan *scan, struct error *err)
{
    const char *word = scan->word;
    size_t size = scan->word_size;
    scan->word_size = 0;
    if (!size || is_number(word) || same_text(word, "true") || same_text(word, "false") || same_text(word, "null"))
        return true;
    if (!scan->allows_non_finite || non_finite_size(word) != size) {
        scan->column = scan->word_column;
        return refuse(scan, strchr("-" DIGITS, *word) ? "the number is malformed" : NO_VALUE, err);
    }
    if (!scan->non_finite_line)
        scan->non_finite_line = scan->line_feeds + 1;
    return true;
}

static bool end_line(struct json_scan *scan, struct error *err)
{
    if (scan->lines && scan->lexer.depth)
        return refuse(scan, "the line ends inside a value", err);
    if (scan->lines)
        scan->expected = EXPECT_VALUE;
    scan->line_feeds++;
    scan->column = -1;
    if (scan->cleaner)
        scan->cleaner->line_feeds++;
    return true;
}

static bool start_value(struct json_scan *scan, enum json_byte kind, char byte, struct error *err)
{
    scan->expected = EXPECT_COMMA_OR_CLOSE;
    if (kind == JSON_BYTE_WORD) {
        scan->word_column = scan->column;
        add_to_word(scan, byte);
        return true;
    }
    if (kind != JSON_BYTE_OPEN)
        return kind == JSON_BYTE_STRING_START || refuse(scan, NO_VALUE, err);
    if (scan->lexer.depth > JSON_LEVELS_MAX)
        return refuse(scan, "nested deeper than the limit of 1000 levels", err);
    scan->in_object[scan->lexer.depth] = byte == '{';
    scan->expected = byte == '{' ? EXPECT_KEY_OR_CLOSE : EXPECT_VALUE_OR_CLOSE;
    return true;
}

/* The first byte of a token. `depth` is the depth before it. */
static bool start_token(struct json_scan *scan, enum json_byte kind, char byte, int64_t depth, struct error *err)
{
    enum json_expected expected = scan->expected;
    bool in_object = scan->in_object[depth];
    bool may_close =
        expected == EXPECT_COMMA_OR_CLOSE || expected == EXPECT_VALUE_OR_CLOSE || expected == EXPECT_KEY_OR_CLOSE;
    if (may_close && depth && byte == (in_object ? '}' : ']')) {
        scan->expected = EXPECT_COMMA_OR_CLOSE;
        return !scan->keys || json_keys_close(scan->keys, (int)depth, err);
    }
    switch (expected) {
    case EXPECT_KEY:
    case EXPECT_KEY_OR_CLOSE:
        scan->expected = EXPECT_COLON;
        return kind == JSON_BYTE_STRING_START || refuse(scan, "expected a key in double quotes", err);
    case EXPECT_COLON:
        scan->expected = EXPECT_VALUE;
        return kind == JSON_BYTE_COLON || refuse(scan, "expected a colon", err);
    case EXPECT_COMMA_OR_CLOSE:
        if (!depth)
            return refuse(scan,
                          scan->lines ? "more follows the value on its line"
                                      : "more follows the value (one value a line is `type: jsonl`)",
                          err);
        scan->expected = in_object ? EXPECT_KEY : EXPECT_VALUE;
        return kind == JSON_BYTE_COMMA ||
               refuse(scan, in_object ? "expected a comma or }" : "expected a comma or ]", err);
    default:
        return start_value(scan, kind, byte, err);
    }
}

static bool take_byte(struct json_scan *scan, enum json_byte kind, char byte, int64_t depth, struct error *err)
{
    if (kind == JSON_BYTE_STRING || kind == JSON_BYTE_STRING_END)
        return string_byte(scan, kind, byte, err);
    if (kind == JSON_BYTE_WORD && scan->word_size) {
        add_to_word(scan, byte);
        return true;
    }
    if (!end_word(scan, err))
        return false;
    if (kind == JSON_BYTE_SPACE)
        return byte != '\n' || end_line(scan, err);
    return start_token(scan, kind, byte, depth, err);
}

/* Passes on the ordinary ASCII of a string in one piece, and gives its size. The lexer need not see it. */
static size_t string_run(struct json_scan *scan, const char *text, size_t size)
{
    size_t run = 0;
    while (run < size && text[run] >= ' ' && text[run] <= '~' && text[run] != '"' && text[run] != '\\')
        run++;
    if (scan->cleaner)
        cleaner_put_text(scan->cleaner, text, run);
    if (scan->keys && scan->expected == EXPECT_COLON)
        buffer_append(&scan->keys->key, text, run);
    scan->column += (int64_t)run;
    return run;
}

bool json_scan_feed(void *context, const void *data, size_t size, struct error *err)
{
    struct json_scan *scan = context;
    for (const char *at = data, *end = at + size; at < end; at++) {
        if (scan->lexer.in_string && !scan->unit_size)
            at += string_run(scan, at, (size_t)(end - at));
        if (at == end)
            break;
        int64_t depth = scan->lexer.depth;
        enum json_byte kind = json_lex(&scan->lexer, *at);
        if (!take_byte(scan, kind, *at, depth, err))
            return false;
        if (scan->cleaner && kind != JSON_BYTE_STRING)
            buffer_append(&scan->cleaner->out, at, 1);
        scan->column += !utf8_is_continuation(*at);
    }
    return true;
}

bool json_scan_finish(struct json_scan *scan, struct error *err)
{
    if (scan->lexer.depth || scan->lexer.in_string)
        return refuse(scan, "the text ends inside a value", err);
    if (scan->expected == EXPECT_VALUE && !scan->lines)
        return refuse(scan, "there is no value", err);
    return end_word(scan, err);
}

bool json_is_valid(const void *data, size_t size)
{
    struct json_scan scan = {0};
    return size && json_scan_feed(&scan, data, size, IGNORED_ERROR) && json_scan_finish(&scan, IGNORED_ERROR);
}

bool json_null_non_finite(const char *text, size_t size, struct buffer *out, int64_t *line)
{
    struct json_scan scan = {.allows_non_finite = true};
    if (!json_scan_feed(&scan, text, size, IGNORED_ERROR) || !json_scan_finish(&scan, IGNORED_ERROR))
        return false;
    *line = scan.non_finite_line;
    struct json_lexer lexer = {0};
    size_t copied = 0;
    for (size_t at = 0; *line && at < size; at++) {
        enum json_byte kind = json_lex(&lexer, text[at]);
        size_t word_size = kind == JSON_BYTE_WORD && at >= copied ? non_finite_size(text + at) : 0;
        if (!word_size)
            continue;
        buffer_append(out, text + copied, at - copied);
        buffer_add(out, "null");
        copied = at + word_size;
    }
    buffer_append(out, text + copied, size - copied);
    return true;
}
