#include "runtimes/gateway/services/asked_model.h"

#include <string.h>
#include <strings.h>

#include "jobs/base/json.h"

enum { STRING_MAX_BYTES = 1024 };

/* Gemini's API takes a name with this in front, or without. */
static const char *without_prefix(const char *name)
{
    return starts_with(name, "models/") ? name + strlen("models/") : name;
}

void asked_model_add(struct asked_model *asked, const char *name)
{
    if (!asked->name)
        asked->name = xstrdup(name);
    asked->is_ambiguous |= !same_text(without_prefix(asked->name), without_prefix(name));
}

static void end_string(struct asked_model *asked)
{
    OWNED(json) json_t *string = json_loadb(asked->string.data, asked->string.size, JSON_DECODE_ANY, NULL);
    const char *text = json_string_value(string);
    buffer_resize(&asked->string, 0);
    if (!asked->in_value)
        asked->after_model_key = text && strcasecmp(text, "model") == 0;
    else if (asked->after_model_key && text)
        asked_model_add(asked, text);
    else if (asked->after_model_key)
        asked->is_ambiguous = true;
}

void asked_model_feed(struct asked_model *asked, const char *data, size_t size)
{
    for (const char *c = data; c < data + size; c++) {
        enum json_byte kind = json_lex(&asked->lexer, *c);
        if (asked->lexer.depth != 1)
            continue;
        bool in_string = kind == JSON_BYTE_STRING_START || kind == JSON_BYTE_STRING || kind == JSON_BYTE_STRING_END;
        if (in_string && asked->string.size < STRING_MAX_BYTES)
            buffer_append(&asked->string, c, 1);
        if (kind == JSON_BYTE_STRING_END)
            end_string(asked);
        if (kind == JSON_BYTE_OPEN || kind == JSON_BYTE_COMMA || kind == JSON_BYTE_COLON)
            asked->in_value = kind == JSON_BYTE_COLON;
    }
}

void asked_model_cleanup(struct asked_model *asked)
{
    memory_cleanup(&asked->name);
    buffer_cleanup(&asked->string);
}
