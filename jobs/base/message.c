#include "jobs/base/message.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/base/units.h"

typedef void recode_fn(struct buffer *out, const unsigned char *text, size_t size);

static void widen(struct buffer *out, const unsigned char *text, size_t size)
{
    unsigned char *start = (unsigned char *)buffer_reserve(out, 2 * size), *at = start;
    for (size_t i = 0; i < size; i++) {
        if (text[i] >= 0x80)
            *at++ = 0xc0 | text[i] >> 6;
        *at++ = text[i] >= 0x80 ? text[i] & 0xbf : text[i];
    }
    buffer_resize(out, (size_t)(at - start));
}

/* `text` is valid UTF-8. A character above 255, which no sender writes, gives other bytes. */
static void narrow(struct buffer *out, const unsigned char *text, size_t size)
{
    unsigned char *start = (unsigned char *)buffer_reserve(out, size), *at = start;
    for (size_t i = 0; i < size; i++) {
        if (text[i] < 0x80)
            *at++ = text[i];
        else if (text[i] < 0xc0)
            *at++ = (unsigned char)(text[i - 1] << 6 | (text[i] & 0x3f));
    }
    buffer_resize(out, (size_t)(at - start));
}

/* A copy in which every string and key is recoded. */
static json_t *recoded(const json_t *value, recode_fn *recode)
{
    OWNED(buffer) struct buffer text = {0};
    if (json_is_string(value)) {
        recode(&text, (const unsigned char *)json_string_value(value), json_string_length(value));
        return json_stringn_nocheck(buffer_text(&text), text.size);
    }
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref((json_t *)value);
    json_t *copy = json_is_array(value) ? json_array() : json_object(), *member;
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, recoded(json_array_get(value, i), recode));
    const char *key;
    json_object_foreach ((json_t *)value, key, member) {
        buffer_cleanup(&text);
        recode(&text, (const unsigned char *)key, strlen(key));
        message_set(copy, buffer_text(&text), recoded(member, recode));
    }
    return copy;
}

void message_append_head(struct buffer *out, const json_t *head)
{
    OWNED(json) json_t *wide = recoded(head, widen);
    OWNED_MEMORY char *text = json_dumps(wide, JSON_COMPACT);
    buffer_printf(out, MESSAGE_START "%s\n", text);
}

bool is_message(const void *bytes, size_t size)
{
    return size >= strlen(MESSAGE_START) && memcmp(bytes, MESSAGE_START, strlen(MESSAGE_START)) == 0;
}

size_t message_head_size(const char *bytes, size_t size)
{
    const size_t start = strlen(MESSAGE_START);
    const char *end = is_message(bytes, size) ? memchr(bytes + start, '\n', size - start) : NULL;
    return end ? (size_t)(end + 1 - bytes) : 0;
}

bool message_read(const char *bytes, size_t size, size_t head_bytes_max, struct message *out, struct error *err)
{
    const size_t start = strlen(MESSAGE_START), head_size = message_head_size(bytes, size);
    if (head_size > head_bytes_max)
        return error_as(err, CODE_TOO_LARGE, "its list of files or jobs is larger than the limit of %s; split it",
                        size_text((int64_t)head_bytes_max).text);
    OWNED(json) json_t *wide = head_size ? json_loadb(bytes + start, head_size - start, JSON_ALLOW_NUL, NULL) : NULL;
    if (!json_is_object(wide))
        return error_invalid(err, "this is not a message of sandbatch " SANDBATCH_VERSION
                                  "; the command line and the server must be of the same release");
    *out = (struct message){recoded(wide, narrow), bytes + head_size, size - head_size};
    return true;
}

void message_cleanup(struct message *message)
{
    json_decref(message->head);
}

json_t *message_text(const char *text)
{
    return text ? json_string_nocheck(text) : json_null();
}

json_t *message_texts(const struct strings *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, message_text(list->items[i]));
    return array;
}

void message_set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(object, key, value);
}
