/* The bodies of a call to a model's API: a request, a NUL, and the reply. */
#include <stdlib.h>
#include <string.h>

#include "runtimes/gateway/services/asked_model.h"
#include "runtimes/gateway/services/usage.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(usage) struct usage usage;
    OWNED(buffer) struct buffer body = {0};
    OWNED(buffer) struct buffer out = {0};
    OWNED(buffer) struct buffer asking = {0};
    size_t request_size = strnlen((const char *)data, size);
    buffer_append(&body, data, request_size);
    usage_start(&usage, "POST", "/completions", NULL);
    usage.framing = size % 4 ? REPLY_TEXT : REPLY_AWS_EVENTS;
    usage_read_request(&usage, body.data, body.size);
    OWNED(json) json_t *before = json_loadb(body.data, body.size, 0, NULL);
    OWNED(asked_model) struct asked_model model = {0};
    asked_model_feed(&model, body.data, body.size);
    if (json_text_at(before, "model") && !model.name && !model.is_ambiguous)
        abort();
    bool asked = usage_ask(&usage, "/completions", &body, &asking);
    OWNED(json) json_t *after = json_loadb(asking.data, asking.size, 0, NULL);
    if (asked && json_is_object(before) && !after)
        abort();
    usage_read_reply(&usage, (const char *)data + request_size, size - request_size, true, &out);
    struct token_counts tokens = usage_estimate(&usage);
    if (tokens.input + tokens.output <= 0 || (!asked && out.size != size - request_size))
        abort();
    return 0;
}
