/* A method, a target and a body, on three lines. Whatever passes must be harmless as the daemon would read it. */
#include <stdlib.h>
#include <string.h>

#include "runtimes/docker_guard/calls.h"

static const struct guard_settings settings = {.name = "fuzzed"};

static void check_call(const char *method, const char *target)
{
    struct error err;
    OWNED(allowed_call) struct allowed_call allowed = {0};
    if (!guard_judge(&settings, method, target, &allowed, &err))
        return;
    OWNED_MEMORY char *rebuilt = xasprintf("%s%s%s", allowed.before, allowed.name, allowed.after);
    if (strpbrk(rebuilt, " \r\n#;") || strstr(rebuilt, "/../") || strstr(rebuilt, "//"))
        abort();
}

static void check_body(const struct buffer *text)
{
    struct error err;
    OWNED(strings) struct strings volumes = {0};
    OWNED(json) json_t *container = guard_container_body(&settings, text, &volumes, &err);
    if (container && !same_text(json_text_at(json_object_get(container, "Labels"), GUARD_LABEL), settings.name))
        abort();
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(container, "HostConfig"), name, value)
        if ((strcasecmp(name, "Privileged") == 0 && json_is_true(value)) ||
            (strcasecmp(name, "CapAdd") == 0 && (json_array_size(value) || json_string_length(value))))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(buffer) struct buffer input = {0};
    buffer_append(&input, data, size);
    char *rest = input.data;
    const char *method = strsep(&rest, "\n"), *target = strsep(&rest, "\n");
    if (target)
        check_call(method, target);
    if (rest) {
        buffer_consume(&input, (size_t)(rest - input.data));
        check_body(&input);
    }
    return 0;
}
