#include "batch/input/lines.h"

#include <string.h>

enum { OUTLINE_BYTES_MAX = 4096 };

static void outline_add(struct line *line, char byte)
{
    if (line->depth <= 1 && line->outline.size < OUTLINE_BYTES_MAX)
        buffer_append(&line->outline, &byte, 1);
}

static void scan(struct line *line, char byte)
{
    if (line->quoted) {
        line->quoted = line->escaped || byte != '"';
        line->escaped = !line->escaped && byte == '\\';
        outline_add(line, byte);
    } else if (byte == '{' || byte == '[') {
        outline_add(line, (char)(line->depth ? '0' : byte));
        line->values++;
        if (++line->depth > MESSAGE_DEPTH_MAX)
            line->excess = "64 levels";
    } else if (byte != ' ') {
        line->quoted = byte == '"';
        outline_add(line, byte);
        line->depth -= line->depth && (byte == '}' || byte == ']');
        line->values += byte == ',';
    }
}

void line_add(struct line *line, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        scan(line, data[i]);

    if (line->values > MESSAGE_VALUES_MAX)
        line->excess = "100,000 values";
    if (line->text.size + size > MESSAGE_BYTES_MAX)
        line->excess = "10 MiB";
    if (line->excess)
        buffer_cleanup(&line->text);
    else
        buffer_append(&line->text, data, size);
}

size_t line_take(struct line *line, const char *data, size_t size, bool *whole)
{
    const char *end = memchr(data, '\n', size);
    *whole = end != NULL;
    size = end ? (size_t)(end - data) : size;
    line_add(line, data, size);
    return size + *whole;
}

json_t *line_salvage_id(const struct line *line)
{
    OWNED(json) json_t *outline = json_loadb(buffer_text(&line->outline), line->outline.size, 0, NULL);
    return json_object_get(outline, "method") ? json_incref(json_object_get(outline, "id")) : NULL;
}

void line_cleanup(struct line *line)
{
    buffer_cleanup(&line->text);
    buffer_cleanup(&line->outline);
    *line = (struct line){0};
}
