/* Turns a request of /run_code into a job. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "batch/client/kept.h"
#include "batch/http/run_code.h"
#include "batch/input/attachments.h"
#include "batch/input/json_schema.h"
#include "jobs/base/clock.h"
#include "jobs/base/embedded.h"

EMBEDDED(openapi_json)

#define DEFAULT_TIMEOUT_MS (10 * SECOND_MS)
/* They go back in the reply, which is made in memory. */
#define FETCHED_BYTES_MAX "16M"

static json_t *schema;

static void read_schema(void)
{
    OWNED(json) json_t *api = json_loads(embedded_openapi_json, 0, NULL);
    schema = json_incref(json_object_get(json_object_get(json_object_get(api, "components"), "schemas"), "RunCode"));
    if (!schema)
        abort(); /* it is part of the program */
}

/* A member that is null is one that was not given. */
static void drop_nulls(json_t *object)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (object, next, key, value) {
        if (json_is_null(value))
            json_object_del(object, key);
    }
}

static bool has_nul(const json_t *string)
{
    return strlen(json_string_value(string)) != json_string_length(string);
}

/* A policy's own languages are in lower case, and SandboxFusion has R and D_ut. */
static json_t *language_name(const char *theirs)
{
    OWNED_MEMORY char *name = xstrdup(same_text(theirs, "nodejs") ? "node" : theirs);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return json_lossy_text(name);
}

/* The bound keeps later arithmetic from overflowing. */
static int64_t whole(double number)
{
    return (int64_t)fmax(fmin(ceil(number), 1e12), -1);
}

static int64_t timeout_ms(const json_t *request, const char *key)
{
    const json_t *seconds = json_object_get(request, key);
    return seconds ? whole(json_number_value(seconds) * SECOND_MS) : DEFAULT_TIMEOUT_MS;
}

static json_t *manifest_of(const json_t *request, bool fetches)
{
    json_t *code = json_object_get(request, "code");
    const int64_t memory_mb = whole(json_number_value(json_object_get(request, "memory_limit_MB")));
    return json_pack("{ss so so s{so so* ss*}}", "name", "run_code", "script",
                     json_string_length(code) ? json_incref(code) : json_string("\n"), "language",
                     language_name(json_text_at(request, "language")), "limits", "timeout",
                     json_sprintf("%" PRId64 "ms", timeout_ms(request, "run_timeout")), "memory",
                     memory_mb > 0 ? json_sprintf("%" PRId64 "M", memory_mb) : NULL, "artifacts",
                     fetches ? FETCHED_BYTES_MAX : NULL);
}

/* A judge compares exact bytes, so only what sanitising would leave alone goes as text, which guardrails scan. */
static const char *stdin_type(const json_t *text)
{
    const char *data = json_string_value(text);
    for (size_t i = 0; i < json_string_length(text); i++)
        if ((data[i] < ' ' || data[i] > '~') && data[i] != '\n' && data[i] != '\t')
            return "binary";
    return "text";
}

static bool add_files(const json_t *request, struct attachments *attached, struct error *err)
{
    const json_t *input = json_object_get(request, "stdin");
    if (json_string_length(input)) {
        if (!attachments_add(attached, ATTACH_STDIN, NULL, input, false, err))
            return false;
        attached->items[0].type = stdin_type(input);
    }
    const char *path;
    json_t *content;
    json_object_foreach (json_object_get(request, "files"), path, content) {
        if (!attachments_add(attached, ATTACH_CODE, path, content, true, err))
            return error_wrap(err, "files");
    }
    return true;
}

static bool list_fetched(const json_t *names, struct strings *out, struct error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *path = kept_relative_path(json_string_value(json_array_get(names, i)));
        if (has_nul(json_array_get(names, i)) || !path_is_plain(path))
            return error_invalid(err, "fetch_files: \"%.200s\" must be a path below the working folder, with no ..",
                                 path);
        if (!strings_contain(out, path))
            strings_add(out, path);
    }
    return true;
}

struct submission *run_code_prepare(const struct envelope *envelope, json_t *request, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_schema);
    drop_nulls(request);
    drop_nulls(json_object_get(request, "files"));
    OWNED(attachments) struct attachments attached = {0};
    OWNED(strings) struct strings fetch = {0};
    if (!json_schema_check(schema, request, "", err) || !add_files(request, &attached, err) ||
        !list_fetched(json_object_get(request, "fetch_files"), &fetch, err))
        return NULL;
    if (has_nul(json_object_get(request, "code")) || has_nul(json_object_get(request, "language"))) {
        error_invalid(err, "code and language may not hold a NUL character");
        return NULL;
    }
    OWNED(json) json_t *manifest = manifest_of(request, fetch.count > 0);
    const struct request made = {.attachments = attached.items,
                                 .attachment_count = attached.count,
                                 .compile_timeout_ms = timeout_ms(request, "compile_timeout"),
                                 .fetch = fetch};
    return request_prepare(envelope, manifest, made, err);
}
