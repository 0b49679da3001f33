/* Turns a request of /run_code into a job. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "batch/http/run_code.h"
#include "batch/input/attachments.h"
#include "batch/input/json_schema.h"
#include "jobs/base/clock.h"
#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "jobs/manifest/resolve.h"

EMBEDDED(openapi_json)

#define DEFAULT_TIMEOUT_MS (10 * SECOND_MS)
/* For stdout and for the fetched files. Both go back in the reply, which is made in memory. */
#define REPLY_PART_BYTES_MAX (16 * MIB)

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

/* The policy's own language of that name, or else the built-in one that runs a program as SandboxFusion does. Ours are
 * in lower case, and SandboxFusion has R and D_ut. */
static json_t *language_name(const char *theirs, const struct policy *policy)
{
    static const char *const ours[][2] = {{"nodejs", "node"}, {"js", "node"}, {"cpp", "cpp17"}, {"rust", "rust2015"}};
    OWNED_MEMORY char *name = xstrdup(theirs);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    const bool is_own = json_object_get(json_object_get(policy->json, "languages"), name);
    for (size_t i = 0; i < COUNT_OF(ours) && !is_own; i++)
        if (same_text(name, ours[i][0]))
            return json_string(ours[i][1]);
    return json_lossy_text(name);
}

/* The bound keeps later arithmetic from overflowing. */
static int64_t whole(double number)
{
    return (int64_t)fmax(fmin(ceil(number), 1e12), -1);
}

static json_t *timeout_of(const json_t *request, const char *key)
{
    const json_t *seconds = json_object_get(request, key);
    return json_sprintf("%" PRId64 "ms", seconds ? whole(json_number_value(seconds) * SECOND_MS) : DEFAULT_TIMEOUT_MS);
}

static void set_size(json_t *limits, const char *key, int64_t bytes)
{
    json_object_set_new(limits, key, json_sprintf("%" PRId64 "K", bytes / KIB));
}

/* In SandboxFusion all of the memory limit is the program's, and its stack may take all of that. So the sandbox's own
 * needs come on top. A limit above the policy's maximum is passed on as it is, to be refused. */
static json_t *limits_of(const json_t *request, const struct limits *max)
{
    json_t *limits = json_pack("{so}", "timeout", timeout_of(request, "run_timeout"));
    set_size(limits, "stdout", min64(REPLY_PART_BYTES_MAX, max->stdout_bytes));
    set_size(limits, "artifacts", min64(REPLY_PART_BYTES_MAX, max->artifacts_bytes));
    const int64_t asked_bytes = whole(json_number_value(json_object_get(request, "memory_limit_MB"))) * MIB;
    if (asked_bytes > 0) {
        set_size(limits, "memory", max64(asked_bytes, min64(asked_bytes + MEMORY_LEAST_BYTES, max->memory_bytes)));
        set_size(limits, "stack", max->stack_bytes ? min64(asked_bytes, max->stack_bytes) : asked_bytes);
    }
    return limits;
}

char *run_code_fetched_path(const json_t *name)
{
    OWNED_MEMORY char *path = path_from("/workspace", json_string_value(name));
    if (same_text(path, "/") || has_nul(name))
        return NULL;
    return xstrdup(path + (starts_with(path, "/workspace/") ? strlen("/workspace/") : 0));
}

static json_t *artifacts_of(const json_t *names)
{
    OWNED(strings) struct strings paths = {0};
    for (size_t i = 0; i < json_array_size(names); i++) {
        OWNED_MEMORY char *path = run_code_fetched_path(json_array_get(names, i));
        if (path && !strings_contain(&paths, path))
            strings_add(&paths, path);
    }
    return json_from_strings(&paths);
}

static json_t *manifest_of(const json_t *request, const struct policy *policy)
{
    json_t *code = json_object_get(request, "code");
    return json_pack("{ss so so so so so}", "name", "run_code", "script",
                     json_string_length(code) ? json_incref(code) : json_string("\n"), "language",
                     language_name(json_text_at(request, "language"), policy), "compile_timeout",
                     timeout_of(request, "compile_timeout"), "limits", limits_of(request, &policy->max), "artifacts",
                     artifacts_of(json_object_get(request, "fetch_files")));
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

struct submission *run_code_prepare(const struct envelope *envelope, json_t *request, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_schema);
    drop_nulls(request);
    drop_nulls(json_object_get(request, "files"));
    OWNED(attachments) struct attachments attached = {0};
    if (!json_schema_check(schema, request, "", err) || !add_files(request, &attached, err))
        return NULL;
    if (has_nul(json_object_get(request, "code")) || has_nul(json_object_get(request, "language"))) {
        error_invalid(err, "code and language may not hold a NUL character");
        return NULL;
    }
    const char *policy_name = policy_choose(envelope, NULL, NULL, err);
    OWNED(policy) struct policy *policy = policy_name ? policy_load(envelope->config->home, policy_name, err) : NULL;
    if (!policy)
        return NULL;
    OWNED(json) json_t *manifest = manifest_of(request, policy);
    /* A compiler of the operator's may leave what the program needs outside /workspace. */
    const bool is_built_in =
        !json_object_get(json_object_get(policy->json, "languages"), json_text_at(manifest, "language"));
    const struct request made = {
        .attachments = attached.items, .attachment_count = attached.count, .shares_build = is_built_in};
    return request_prepare(envelope, manifest, made, err);
}
