#include "batch/input/attachments.h"

#include "jobs/base/text.h"

#include <stdlib.h>

bool content_decode(const json_t *string, bool base64, const char *what, struct buffer *out, struct error *err)
{
    size_t length = json_string_length(string);
    if (!base64) {
        buffer_append(out, json_string_value(string), length);
        return true;
    }
    if (!base64_decode(out, json_string_value(string), length))
        return error_invalid(err, "%s: is not base64 (with + and /, padded with =)", what);
    return true;
}

void attachments_cleanup(struct attachments *attached)
{
    for (size_t i = 0; i < attached->count; i++)
        free((void *)attached->items[i].data);
    free(attached->items);
}

bool attachments_add(struct attachments *attached, enum attachment_role role, const char *path, const json_t *content,
                     bool base64, struct error *err)
{
    OWNED(buffer) struct buffer bytes = {0};
    if (!content)
        return true;
    if (!content_decode(content, base64, path ? path : "stdin", &bytes, err))
        return false;
    size_t size = bytes.size;
    *APPEND(attached->items, attached->count) =
        (struct attachment){.role = role, .path = path, .data = buffer_take(&bytes), .size = size};
    return true;
}
