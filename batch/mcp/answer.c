#include "batch/mcp/answer.h"

#include "batch/output/record.h"
#include "jobs/result/picture.h"

struct answer answer_blank(void)
{
    return (struct answer){.data = json_object(), .images = json_array()};
}

void answer_cleanup(struct answer *answer)
{
    json_decref(answer->data);
    json_decref(answer->images);
    buffer_cleanup(&answer->text);
}

void answer_set(struct answer *answer, const char *key, json_t *value)
{
    if (value && !json_is_null(value))
        json_object_set_new(answer->data, key, value);
}

void answer_say(struct answer *answer, const char *format, ...)
{
    OWNED_MEMORY char *line = FORMAT_ARGUMENTS(format);
    buffer_printf(&answer->text, "%s%s", line, ends_with(line, "\n") ? "" : "\n");
}

void answer_say_json(struct answer *answer, const char *label, const json_t *value)
{
    buffer_add(&answer->text, label);
    record_append_json(&answer->text, value);
    buffer_add(&answer->text, "\n");
}

void answer_note(struct answer *answer, const char *format, ...)
{
    OWNED_MEMORY char *note = FORMAT_ARGUMENTS(format);
    json_append_at(answer->data, "notes", json_lossy_text(note));
}

void answer_fail(struct answer *answer, const char *code, const char *message, const char *remedy_format, ...)
{
    OWNED_MEMORY char *remedy = FORMAT_ARGUMENTS(remedy_format);
    answer_set(
        answer, "error",
        json_pack("{ss so so}", "code", code, "message", json_lossy_text(message), "remedy", json_lossy_text(remedy)));
}

bool answer_has_room_for_image(const struct answer *answer, int64_t size_bytes)
{
    return size_bytes <= IMAGE_BYTES_MAX && (int64_t)answer->image_bytes + size_bytes <= IMAGES_BYTES_MAX &&
           json_array_size(answer->images) < IMAGES_MAX;
}

bool answer_add_image(struct answer *answer, const char *data, size_t size)
{
    const char *type = picture_type(data, size);
    if (!type || picture_is_oversized(data, size) || !answer_has_room_for_image(answer, (int64_t)size))
        return false;
    answer->image_bytes += size;
    json_array_append_new(answer->images,
                          json_pack("{ss ss so}", "type", "image", "mimeType", type, "data", record_bytes(data, size)));
    return true;
}

json_t *answer_to_result(const struct answer *answer)
{
    const json_t *error = json_object_get(answer->data, "error"), *notes = json_object_get(answer->data, "notes");
    OWNED(buffer) struct buffer text = {0};
    if (error)
        buffer_printf(&text, "Error (%s): %s\n%s\n", json_text_at(error, "code"), json_text_at(error, "message"),
                      json_text_at(error, "remedy"));
    buffer_add(&text, buffer_text(&answer->text));
    for (size_t i = 0; i < json_array_size(notes); i++)
        buffer_printf(&text, "Note: %s\n", json_string_value(json_array_get(notes, i)));

    json_t *content = json_pack("[{ss so}]", "type", "text", "text", json_lossy_text(buffer_text(&text)));
    json_array_extend(content, answer->images);
    return json_pack("{so sO sb}", "content", content, "structuredContent", answer->data, "isError", error != NULL);
}
