#include "jobs/yaml/source.h"

#include <string.h>
#include <utf8proc.h>

#include "jobs/sanitise/decode.h"
#include "jobs/sanitise/json_scan.h"

/* To libyaml these are line breaks, or not printable. */
static bool needs_escape(int32_t code_point)
{
    return (code_point >= 0x7f && code_point <= 0x9f) || code_point == 0x2028 || code_point == 0x2029 ||
           code_point == 0xfeff || code_point == 0xfffe || code_point == 0xffff;
}

static void respell_json(const char *text, size_t size, struct buffer *out)
{
    for (size_t at = 0, used; at < size; at += used) {
        int32_t code_point = 0;
        if (text[at] == '\\') {
            code_point = json_surrogate_pair(text + at, size - at);
            used = code_point ? JSON_PAIR_SIZE : 2;
        } else {
            used = (size_t)utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(size - at), &code_point);
        }
        if (used == JSON_PAIR_SIZE || needs_escape(code_point))
            buffer_printf(out, "\\U%08x", (unsigned)code_point);
        else
            buffer_append(out, code_point == '\t' ? " " : text + at, used);
    }
}

bool source_prepare(const char *text, size_t size, struct buffer *out, struct error *err)
{
    OWNED(buffer) struct buffer utf8 = {0};
    if (memchr(text, 0, size < 4 ? size : 4) && !byte_order_mark(text, size).size)
        return error_invalid(err, "the file starts with NUL bytes, so its encoding is not UTF-8; save it as UTF-8");
    const bool as_it_is = !byte_order_mark(text, size).size; /* libyaml checks it, which saves a copy of a large file */
    if (!as_it_is && !decode_text(text, size, NULL, &utf8, err))
        return false;
    const char *at = as_it_is ? text : buffer_text(&utf8), *end = at + (as_it_is ? size : utf8.size);
    while (at < end) {
        const char *marker = memmem(at, (size_t)(end - at), "\n---", 4);
        size_t part = (size_t)((marker ? marker : end) - at), marker_size = marker ? 4 : 0;
        if (json_is_valid(at, part))
            respell_json(at, part, out);
        else
            buffer_append(out, at, part);
        buffer_append(out, at + part, marker_size);
        at += part + marker_size;
    }
    return true;
}
