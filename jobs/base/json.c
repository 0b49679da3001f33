#include "jobs/base/json.h"

#include <string.h>

#include "jobs/base/files.h"
#include "jobs/base/text.h"

json_t *json_lossy_string(const char *data, size_t size)
{
    if (!data)
        return json_null();
    OWNED(buffer) struct buffer valid = {0};
    text_append_valid(&valid, data, size);
    return json_stringn_nocheck(buffer_text(&valid), valid.size);
}

json_t *json_lossy_text(const char *text)
{
    return json_lossy_string(text, text ? strlen(text) : 0);
}

json_t *json_inert_string(const char *data, size_t size)
{
    OWNED(buffer) struct buffer text = {0};
    text_append_inert(&text, data, size, true);
    return json_lossy_text(buffer_text(&text));
}

json_t *json_from_strings(const struct strings *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_lossy_text(list->items[i]));
    return array;
}

void json_to_strings(const json_t *array, struct strings *out)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strings_add(out, json_string_value(json_array_get(array, i)));
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t json_integer_at(const json_t *object, const char *key, int64_t fallback)
{
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

void json_put_at(json_t *object, const char *key, size_t size, json_t *value)
{
    OWNED_MEMORY char *part = xstrndup(key, size);
    json_object_set_new(object, part, value);
}

void json_append_at(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key))
        json_object_set_new_nocheck(object, key, json_array());
    json_array_append_new(json_object_get(object, key), item);
}

static int append_dump(const char *data, size_t size, void *context)
{
    buffer_append(context, data, size);
    return 0;
}

char *json_compact(const json_t *value)
{
    struct buffer text = {0};
    json_dump_callback(value, append_dump, &text, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return buffer_take(&text);
}

bool json_write_file(const char *path, const json_t *value, struct error *err)
{
    OWNED_MEMORY char *text = json_compact(value);
    return file_write(path, text, strlen(text), 0600, err);
}

char *strings_json(const struct strings *list)
{
    OWNED(json) json_t *array = json_from_strings(list);
    return json_compact(array);
}
