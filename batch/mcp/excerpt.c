#include "batch/mcp/excerpt.h"

#include "jobs/base/text.h"

struct cut excerpt_cut(const char *data, size_t size, size_t room)
{
    if (size <= room)
        return (struct cut){0};
    size_t head_end = utf8_start(data, room / 2);
    size_t tail_start = room ? utf8_start(data, size - (room - room / 2)) : size;
    return (struct cut){head_end, tail_start > head_end ? tail_start - head_end : 0};
}

json_t *excerpt_make(const char *data, size_t size, size_t room, const char *how)
{
    struct cut cut = excerpt_cut(data, size, room);
    if (!cut.size)
        return json_lossy_string(data, size);
    OWNED(buffer) struct buffer text = {0};
    buffer_append(&text, data, cut.offset);
    buffer_printf(&text, "\n[... %zu bytes cut at offset %zu: %s ...]\n", cut.size, cut.offset, how);
    buffer_append(&text, data + cut.offset + cut.size, size - cut.offset - cut.size);
    return json_lossy_string(text.data, text.size);
}
