/* Redaction must not depend on where the chunks are cut, and must keep JSON valid. The first byte is the chunk size. */
#include <stdlib.h>
#include <string.h>

#include "jobs/guardrails/guardrails.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* It matches across strings, numbers and punctuation alike. */
static const char rules[] = "rules: [{name: wide, category: pii, pattern: '(?s)7.{0,12}?9'}]";

static struct buffer redact(const uint8_t *data, size_t size, size_t chunk)
{
    OWNED(json)
    json_t *settings = json_pack("{ss ss ss s[{ss ss}]}", "secrets", "redact", "pii", "redact", "injection", "redact",
                                 "rules", "name", "fuzz", "text", rules);
    struct error err;
    struct buffer out = {0};
    OWNED(findings) struct findings findings = {0};
    OWNED(guard_filter)
    struct guard_filter *filter = guard_filter_new(settings, "in", GUARDED_DATA, sink_to_buffer, &out);
    for (size_t done = 0; done < size; done += chunk)
        if (!guard_filter_write(filter, data + done, size - done < chunk ? size - done : chunk, &err))
            abort();
    if (!guard_filter_finish(filter, &findings, &err) || guard_filter_blocked(filter))
        abort();
    return out;
}

static bool is_json(const void *data, size_t size)
{
    OWNED(json) json_t *value = json_loadb(data, size, JSON_DECODE_ANY, NULL);
    return value && !memchr(data, '\0', size); /* jansson lets a NUL pass after a number */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || size > 16384)
        return 0;
    OWNED(buffer) struct buffer whole = redact(data + 1, size - 1, size);
    OWNED(buffer) struct buffer pieces = redact(data + 1, size - 1, data[0] % 16 + 1);
    if (whole.size != pieces.size || memcmp(buffer_text(&whole), buffer_text(&pieces), whole.size) != 0)
        abort();
    if (is_json(data + 1, size - 1) && !is_json(buffer_text(&whole), whole.size))
        abort();
    return 0;
}
