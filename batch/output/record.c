#include "batch/output/record.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "jobs/base/clock.h"
#include "jobs/base/json_lexer.h"
#include "jobs/base/text.h"

/* A special value is an object with one of these keys, which are not UTF-8, so that no parsed JSON has them. */
#define TAG_TIME "\xff-time"
#define TAG_JSON "\xff-json"
#define TAG_BYTES "\xff-bytes"

static json_t *tagged(const char *tag, json_t *value)
{
    json_t *object = json_object();
    json_object_set_new_nocheck(object, tag, value);
    return object;
}

json_t *record_time(int64_t epoch_ms)
{
    return epoch_ms < 0 || epoch_ms == NEVER_MS ? json_null() : tagged(TAG_TIME, json_integer(epoch_ms));
}

json_t *record_raw_json(const char *text)
{
    OWNED(json)
    json_t *parsed = text ? json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL) : NULL;
    if (!parsed)
        return json_lossy_text(text);

    OWNED(buffer) struct buffer compact = {0};
    struct json_lexer lexer = {0};
    for (const char *at = text; *at; at++)
        if (json_lex(&lexer, *at) != JSON_BYTE_SPACE)
            buffer_append(&compact, at, 1);
    return tagged(TAG_JSON, json_stringn_nocheck(compact.data, compact.size));
}

json_t *record_bytes(const void *data, size_t size)
{
    return tagged(TAG_BYTES, json_stringn_nocheck(size ? data : "", size));
}

static json_t *text_value(const struct datum *cell)
{
    static const char *const json_columns[] = {"result",   "changes", "command",  "argv",   "params", "labels",
                                               "enforced", "recipe",  "packages", "limits", "needs"};
    for (size_t i = 0; i < COUNT_OF(json_columns); i++) {
        if (same_text(cell->name, json_columns[i]) && strlen(cell->data) == cell->size)
            return record_raw_json(cell->data);
    }
    int64_t epoch_ms;
    bool named_as_time =
        ends_with(cell->name, "_at") || same_text(cell->name, "at") || same_text(cell->name, "scheduled_for");
    if (named_as_time && time_parse(cell->data, &epoch_ms) && same_text(time_sql(epoch_ms).text, cell->data))
        return record_time(epoch_ms);
    return json_lossy_string(cell->data, cell->size);
}

static json_t *cell_value(const struct datum *cell)
{
    switch (cell->type) {
    case DATUM_INTEGER:
        return json_integer(cell->integer);
    case DATUM_REAL:
        return isfinite(cell->real) ? json_real(cell->real) : json_string(cell->real > 0 ? "Inf" : "-Inf");
    case DATUM_TEXT:
        return text_value(cell);
    case DATUM_BLOB:
        return record_bytes(cell->data, cell->size);
    default:
        return json_null();
    }
}

json_t *record_from_row(const struct row *row)
{
    json_t *record = json_object();
    for (size_t i = 0; i < row->count; i++) {
        OWNED(json) json_t *name = json_lossy_text(row->cells[i].name);
        OWNED_MEMORY char *key = xstrdup(json_string_value(name));
        for (int copy = 2; json_object_get(record, key); copy++) {
            free(key);
            key = xasprintf("%s:%d", json_string_value(name), copy);
        }
        json_object_set_new(record, key, cell_value(&row->cells[i]));
    }
    return record;
}

static bool drives_terminal(utf8proc_int32_t code)
{
    return (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* JSON must escape only the C0 controls. The rest can stand only inside strings, where an escape means the same. */
static void append_escaped(struct buffer *out, const char *json)
{
    const char *plain = json;
    while (*json) {
        utf8proc_int32_t code = (unsigned char)*json;
        utf8proc_ssize_t size = code < 0x80 ? 1 : utf8proc_iterate((const utf8proc_uint8_t *)json, -1, &code);
        if (size < 0 || drives_terminal(code)) {
            buffer_append(out, plain, (size_t)(json - plain));
            buffer_printf(out, "\\u%04x", size < 0 ? 0xfffd : code);
            plain = json + max64(size, 1);
        }
        json += max64(size, 1);
    }
    buffer_add(out, plain);
}

static void append_string(struct buffer *out, const json_t *string)
{
    OWNED_MEMORY char *text = json_dumps(string, JSON_ENCODE_ANY);
    append_escaped(out, text ? text : "null");
}

/* The fewest digits that read back as the same number. */
static void append_real(struct buffer *out, double real)
{
    char text[40];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof(text), "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    buffer_printf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static void append_object(struct buffer *out, const json_t *object)
{
    const char *key;
    json_t *member;
    const char *separator = "";
    buffer_add(out, "{");
    json_object_foreach ((json_t *)object, key, member) {
        OWNED(json) json_t *name = json_lossy_text(key);
        buffer_add(out, separator);
        append_string(out, name);
        buffer_add(out, ":");
        record_append_json(out, member);
        separator = ",";
    }
    buffer_add(out, "}");
}

static void append_array(struct buffer *out, const json_t *array)
{
    buffer_add(out, "[");
    for (size_t i = 0; i < json_array_size(array); i++) {
        buffer_add(out, i ? "," : "");
        record_append_json(out, json_array_get(array, i));
    }
    buffer_add(out, "]");
}

void record_append_json(struct buffer *out, const json_t *value)
{
    const json_t *inner;
    if ((inner = json_object_get(value, TAG_TIME))) {
        buffer_printf(out, "\"%s\"", time_iso(json_integer_value(inner)).text);
    } else if ((inner = json_object_get(value, TAG_JSON))) {
        append_escaped(out, json_string_value(inner));
    } else if ((inner = json_object_get(value, TAG_BYTES))) {
        buffer_add(out, "\"");
        base64_append(out, json_string_value(inner), json_string_length(inner));
        buffer_add(out, "\"");
    } else if (json_is_object(value)) {
        append_object(out, value);
    } else if (json_is_array(value)) {
        append_array(out, value);
    } else if (json_is_string(value)) {
        append_string(out, value);
    } else if (json_is_integer(value)) {
        buffer_printf(out, "%" PRId64, (int64_t)json_integer_value(value));
    } else if (json_is_real(value)) {
        append_real(out, json_real_value(value));
    } else {
        buffer_add(out, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
    }
}

void record_append_text(struct buffer *out, const json_t *value, bool base64)
{
    const json_t *time = json_object_get(value, TAG_TIME);
    const json_t *bytes = json_object_get(value, TAG_BYTES);
    const json_t *string = bytes ? bytes : value;
    if (time)
        buffer_add(out, time_sql(json_integer_value(time)).text);
    else if (bytes && base64)
        base64_append(out, json_string_value(bytes), json_string_length(bytes));
    else if (json_is_string(string))
        buffer_append(out, json_string_value(string), json_string_length(string));
    else if (value && !json_is_null(value))
        record_append_json(out, value);
}
