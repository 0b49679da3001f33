#include "jobs/result/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"

enum { EXCERPT_BYTES = 60, EXCERPT_LEAD_BYTES = 20, NUMBER_BYTES_MAX = 1000 };

const char *const compare_mode_names[] = {"lines", "exact", "tokens", NULL};

/* A line or a token. `text` is NULL past the last one. */
struct piece {
    const char *text;
    size_t size;
};

struct reader {
    const char *at;
    const char *end;
    size_t line; /* of `at`, from 1 */
};

static bool is_blank(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static struct reader reader_of(const struct buffer *text, enum compare_mode mode)
{
    struct reader reader = {buffer_text(text), buffer_text(text) + text->size, 1};
    while (mode != COMPARE_EXACT && reader.end > reader.at && is_blank(reader.end[-1]))
        reader.end--;
    return reader;
}

static void skip_blanks(struct reader *reader)
{
    for (; reader->at < reader->end && is_blank(*reader->at); reader->at++)
        reader->line += *reader->at == '\n';
}

static struct piece take_piece(struct reader *reader, enum compare_mode mode)
{
    const char *start = reader->at;
    if (start == reader->end)
        return (struct piece){0};
    if (mode == COMPARE_TOKENS) {
        while (reader->at < reader->end && !is_blank(*reader->at))
            reader->at++;
        return (struct piece){start, (size_t)(reader->at - start)};
    }
    const char *line_feed = memchr(start, '\n', (size_t)(reader->end - start));
    reader->at = line_feed ? line_feed + 1 : reader->end;
    reader->line++;
    struct piece line = {start, (size_t)(reader->at - start)};
    while (mode == COMPARE_LINES && line.size && is_blank(start[line.size - 1]))
        line.size--;
    return line;
}

/* Only finite decimal numbers: strtod would also take nan, inf and hexadecimal. */
static bool read_number(struct piece token, double *out, bool *is_whole)
{
    if (token.size > NUMBER_BYTES_MAX)
        return false;
    char text[NUMBER_BYTES_MAX + 1], *end;
    memcpy(text, token.text, token.size);
    text[token.size] = '\0';
    *is_whole = !strpbrk(text, ".eE");
    *out = strtod(text, &end);
    return strspn(text, "0123456789+-.eE") == token.size && !*end && isfinite(*out);
}

static bool are_close(struct piece expected, struct piece got, double tolerance)
{
    double want, have;
    bool want_whole, have_whole;
    if (!read_number(expected, &want, &want_whole) || !read_number(got, &have, &have_whole))
        return false;
    if (want_whole && have_whole)
        return want == 0 && have == 0; /* -0 */
    /* The margin lets 0.3 be within 0.1 of 0.2, which it is not in binary. */
    return fabs(want - have) <= tolerance * fmax(1, fabs(want)) * (1 + 1e-6);
}

static bool pieces_match(const struct comparison *how, struct piece expected, struct piece got)
{
    if (!expected.text || !got.text)
        return false;
    if (expected.size == got.size && memcmp(expected.text, got.text, got.size) == 0)
        return true;
    return how->mode == COMPARE_TOKENS && how->tolerance >= 0 && are_close(expected, got, how->tolerance);
}

/* Quotes the part of a piece that is around `place`. */
static void add_excerpt(struct buffer *out, struct piece piece, size_t place)
{
    const size_t start = place > EXCERPT_BYTES / 2 ? utf8_start(piece.text, place - EXCERPT_LEAD_BYTES) : 0;
    const size_t end = start + EXCERPT_BYTES < piece.size ? utf8_start(piece.text, start + EXCERPT_BYTES) : piece.size;
    buffer_add(out, start ? "\"..." : "\"");
    text_append_inert(out, piece.text + start, end - start, false);
    buffer_add(out, end < piece.size ? "...\"" : "\"");
}

static char *describe(const struct comparison *how, size_t line, struct piece expected, struct piece got)
{
    if (!how->quotes)
        return xasprintf("the output differs at line %zu", line);
    size_t place = 0;
    while (place < expected.size && place < got.size && expected.text[place] == got.text[place])
        place++;
    struct buffer text = {0};
    buffer_printf(&text, "line %zu: expected ", line);
    if (expected.text)
        add_excerpt(&text, expected, place);
    else
        buffer_add(&text, "no more output");
    buffer_add(&text, ", got ");
    if (got.text)
        add_excerpt(&text, got, place);
    else
        buffer_add(&text, "no more output");
    return buffer_take(&text);
}

char *output_difference(const struct comparison *how, const struct buffer *expected, const struct buffer *output)
{
    struct reader wanted = reader_of(expected, how->mode), printed = reader_of(output, how->mode);
    for (;;) {
        if (how->mode == COMPARE_TOKENS) {
            skip_blanks(&wanted);
            skip_blanks(&printed);
        }
        const size_t line = printed.line;
        const struct piece want = take_piece(&wanted, how->mode), got = take_piece(&printed, how->mode);
        if (!want.text && !got.text)
            return NULL;
        if (!pieces_match(how, want, got))
            return describe(how, line, want, got);
    }
}
