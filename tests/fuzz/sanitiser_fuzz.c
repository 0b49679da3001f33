/* The first byte picks the format. What comes out must be valid, free of escapes, and unchanged by a second pass. */
#include <stdlib.h>
#include <string.h>

#include "jobs/base/json.h"
#include "jobs/base/text.h"
#include "jobs/sanitise/json_scan.h"
#include "jobs/sanitise/sanitiser.h"

/* False for what is refused or binary. */
static bool sanitise(struct input_format format, const void *data, size_t size, struct buffer *out)
{
    struct error err;
    OWNED(findings) struct findings findings = {0};
    OWNED(sanitiser) struct sanitiser *sanitiser = sanitiser_new(format, sink_to_buffer, out);
    return sanitiser_write(sanitiser, data, size, &err) && sanitiser_finish(sanitiser, "fuzz", &findings, &err) &&
           !sanitiser_passes_binary(sanitiser);
}

/* jansson refuses more than JSON does: big numbers, lone surrogates and NUL. It also reads past a NUL byte. */
static void compare_with_jansson(const char *data, size_t size)
{
    json_error_t problem;
    OWNED(json) json_t *value = json_loadb(data, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    bool comparable =
        !memchr(data, 0, size) && size < JSON_LEVELS_MAX &&
        (value || (json_error_code(&problem) != json_error_numeric_overflow && !memmem(data, size, "\\u", 2)));
    if (comparable && json_is_valid(data, size) != (value != NULL))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const encodings[] = {NULL, NULL, "windows-1252", "UTF-16BE"};
    if (!size)
        return 0;
    compare_with_jansson((const char *)data + 1, size - 1);
    struct input_format format = {.type = data[0] % 4, .encoding = encodings[data[0] / 4 % 4]};
    OWNED(buffer) struct buffer once = {0};
    OWNED(buffer) struct buffer twice = {0};
    if (!sanitise(format, data + 1, size - 1, &once))
        return 0;
    format = (struct input_format){.type = format.type ? format.type : INPUT_TEXT};
    if (!text_is_valid(once.data, once.size) || strchr(buffer_text(&once), '\033') ||
        !sanitise(format, buffer_text(&once), once.size, &twice) || !same_text(buffer_text(&once), buffer_text(&twice)))
        abort();
    return 0;
}
