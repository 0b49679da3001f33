#include "jobs/guardrails/window.h"

#include <string.h>
#include <utf8proc.h>

enum { INCOMPLETE = -1, NO_ESCAPE = -2, UNIT_BYTES = 6 };

/* The value of \uXXXX. */
static int32_t read_unit(const char *raw, size_t size)
{
    int32_t value = 0;
    for (size_t i = 0; i < UNIT_BYTES; i++) {
        if (i == size)
            return INCOMPLETE;
        int lower = raw[i] | 0x20;
        int digit = raw[i] >= '0' && raw[i] <= '9' ? raw[i] - '0'
                    : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10
                                                   : -1;
        if (i < 2 ? raw[i] != "\\u"[i] : digit < 0)
            return NO_ESCAPE;
        if (i >= 2)
            value = value * 16 + digit;
    }
    return value;
}

/* Decodes the escape at `raw` into at most 4 bytes, and gives its size in both forms. A backslash that starts none
 * stands for itself. The sizes are 0 if more bytes must come first. */
static struct stream_offset decode_escape(const char *raw, size_t size, bool last, char *out)
{
    static const char simple[256] = {
        ['"'] = '"', ['\\'] = '\\', ['/'] = '/', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t',
    };
    if (size > 1 && simple[(uint8_t)raw[1]]) {
        *out = simple[(uint8_t)raw[1]];
        return (struct stream_offset){2, 1};
    }

    int32_t code_point = read_unit(raw, size), low = NO_ESCAPE;
    if (code_point >= 0xd800 && code_point < 0xdc00)
        low = read_unit(raw + UNIT_BYTES, size - UNIT_BYTES);
    if (!last && (code_point == INCOMPLETE || low == INCOMPLETE))
        return (struct stream_offset){0, 0};
    if (code_point < 0) {
        *out = '\\';
        return (struct stream_offset){1, 1};
    }
    bool pair = low >= 0xdc00 && low < 0xe000;
    if (pair)
        code_point = 0x10000 + ((code_point - 0xd800) << 10) + (low - 0xdc00);
    return (struct stream_offset){pair ? 2 * UNIT_BYTES : UNIT_BYTES,
                                  (size_t)utf8proc_encode_char(code_point, (uint8_t *)out)};
}

/* How many bytes come before the next backslash. */
static size_t plain_run(const char *raw, size_t size)
{
    const char *backslash = *raw == '\\' ? raw : memchr(raw, '\\', size);
    return backslash ? (size_t)(backslash - raw) : size;
}

const char *window_raw(const struct window *window, struct stream_offset place)
{
    return buffer_text(&window->raw) + (place.raw - window->first.raw);
}

void window_add(struct window *window, const void *data, size_t size, bool last)
{
    buffer_append(&window->raw, data, size);
    const char *raw = window_raw(window, window->end), *raw_end = buffer_text(&window->raw) + window->raw.size;
    char *text = buffer_reserve(&window->text, (size_t)(raw_end - raw));
    while (raw < raw_end) {
        size_t left = (size_t)(raw_end - raw), run = plain_run(raw, left);
        struct stream_offset step = {run, run};
        if (run > 0)
            memcpy(text, raw, run);
        else
            step = decode_escape(raw, left, last, text);
        if (step.raw == 0)
            break;
        raw += step.raw;
        text += step.text;
        window->end.raw += step.raw;
        window->end.text += step.text;
    }
    buffer_resize(&window->text, window->end.text - window->first.text);
}

struct stream_offset window_seek(const struct window *window, struct stream_offset from, size_t text_offset)
{
    if (text_offset >= window->end.text)
        return window->end;
    while (from.text < text_offset) {
        const char *raw = window_raw(window, from);
        size_t run = plain_run(raw, text_offset - from.text);
        char decoded[4];
        struct stream_offset step =
            run > 0 ? (struct stream_offset){run, run} : decode_escape(raw, window->end.raw - from.raw, true, decoded);
        from.raw += step.raw;
        from.text += step.text;
    }
    return from;
}

static size_t lines_before(const struct window *window, struct stream_offset place)
{
    size_t lines = window->lines_before;
    const char *at = buffer_text(&window->raw), *end = window_raw(window, place);
    for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        lines++;
    return lines;
}

size_t window_line(const struct window *window, size_t text_offset)
{
    return lines_before(window, window_seek(window, window->first, text_offset)) + 1;
}

void window_forget(struct window *window, size_t text_offset)
{
    struct stream_offset first = window_seek(window, window->first, text_offset);
    window->lines_before = lines_before(window, first);
    buffer_consume(&window->raw, first.raw - window->first.raw);
    buffer_consume(&window->text, first.text - window->first.text);
    window->first = first;
}

void window_cleanup(struct window *window)
{
    buffer_cleanup(&window->raw);
    buffer_cleanup(&window->text);
}
