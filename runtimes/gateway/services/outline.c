#include "runtimes/gateway/services/outline.h"

enum { LEVELS = 4, STRING_MAX_BYTES = 256, OUTLINE_MAX_BYTES = 256 * 1024 };

static void keep(struct outline *outline, char c)
{
    if (!outline->skipped_depth && outline->text.size < OUTLINE_MAX_BYTES)
        buffer_append(&outline->text, &c, 1);
}

static void end_string(struct outline *outline)
{
    bool is_long = outline->string_bytes > STRING_MAX_BYTES;
    if (outline->in_value && (is_long || outline->lexer.depth > 1))
        outline->text_bytes += outline->string_bytes;
    outline->after_kept_name = outline->lexer.depth > 1 && outline->kept_list && !outline->in_value &&
                               same_text(outline->text.data + outline->string_start, outline->kept_list);
    if (is_long || outline->unsafe)
        buffer_resize(&outline->text, outline->string_start);
    else if (outline->lexer.depth == 1 && !outline->in_value &&
             same_text(outline->text.data + outline->string_start, outline->watched))
        outline->watched_start = outline->bytes - outline->string_bytes - 1;
    keep(outline, '"');
}

static void take_in_string(struct outline *outline, char c)
{
    outline->unsafe |= outline->lexer.escaped && c == 'u'; /* jansson refuses some of these, such as half a pair */
    if (json_lex(&outline->lexer, c) == JSON_BYTE_STRING_END) {
        end_string(outline);
        return;
    }
    outline->string_bytes++;
    if (outline->string_bytes <= STRING_MAX_BYTES)
        keep(outline, c);
}

static void end_object(struct outline *outline)
{
    OWNED(json) json_t *object = json_loadb(outline->text.data, outline->text.size, JSON_DECODE_INT_AS_REAL, NULL);
    buffer_resize(&outline->text, 0);
    outline->end = outline->bytes;
    if (object)
        outline->take(outline->context, object);
}

static void take_outside_string(struct outline *outline, char c)
{
    int64_t depth_before = outline->lexer.depth;
    enum json_byte kind = json_lex(&outline->lexer, c);
    bool opens = kind == JSON_BYTE_OPEN, closes = kind == JSON_BYTE_CLOSE;
    if (depth_before == 1 && (closes || kind == JSON_BYTE_COMMA) && outline->watched_end < outline->watched_start)
        outline->watched_end = outline->bytes;
    if (closes && depth_before == outline->skipped_depth) {
        outline->skipped_depth = 0;
        if (c == ']' && outline->last != '[')
            keep(outline, '0');
    }
    keep(outline, c);
    bool skips_list = c == '[' && !(outline->after_kept_name && outline->last == ':');
    if (opens && !outline->skipped_depth && (skips_list || outline->lexer.depth > LEVELS))
        outline->skipped_depth = outline->lexer.depth;
    if (kind == JSON_BYTE_STRING_START) {
        outline->in_value = outline->last == ':';
        outline->unsafe = false;
        outline->string_bytes = 0;
        outline->string_start = outline->text.size;
    }
    outline->last = c;
    if (!outline->lexer.depth)
        end_object(outline);
}

void outline_feed(struct outline *outline, const char *data, size_t size)
{
    for (const char *c = data; c < data + size; c++, outline->bytes++) {
        if (outline->lexer.in_string)
            take_in_string(outline, *c);
        else if (outline->lexer.depth ? (unsigned char)*c > ' ' : *c == '{')
            take_outside_string(outline, *c);
    }
}

void outline_cleanup(struct outline *outline)
{
    buffer_cleanup(&outline->text);
}
