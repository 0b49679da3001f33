#include "runtimes/docker_guard/calls.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Checks a query's values, and may change them. */
typedef bool query_fn(const struct guard_settings *settings, json_t *query, struct error *err);

static query_fn only_our_own, only_import;

static const struct call {
    const char *method;
    const char *path; /* a * stands for the subject */
    const char *keys; /* of the query, each between spaces */
    enum subject subject;
    enum payload payload;
    query_fn *adjust;
} calls[] = {
    {"HEAD", "/_ping", "", SUBJECT_NONE, PAYLOAD_NONE, NULL},
    {"GET", "/_ping", "", SUBJECT_NONE, PAYLOAD_NONE, NULL},
    {"GET", "/version", "", SUBJECT_NONE, PAYLOAD_NONE, NULL},
    {"GET", "/info", "", SUBJECT_NONE, PAYLOAD_NONE, NULL},
    {"GET", "/images/*/json", "", SUBJECT_IMAGE, PAYLOAD_NONE, NULL},
    {"DELETE", "/images/*", "", SUBJECT_IMAGE, PAYLOAD_NONE, NULL},
    {"POST", "/images/create", " fromSrc repo tag message ", SUBJECT_NONE, PAYLOAD_TAR, only_import},
    {"GET", "/events", " since until filters ", SUBJECT_NONE, PAYLOAD_NONE, only_our_own},
    {"GET", "/volumes/*", "", SUBJECT_VOLUME, PAYLOAD_NONE, NULL},
    {"DELETE", "/volumes/*", " force ", SUBJECT_VOLUME, PAYLOAD_NONE, NULL},
    {"GET", "/containers/json", " all limit filters ", SUBJECT_NONE, PAYLOAD_NONE, only_our_own},
    {"POST", "/containers/create", " name ", SUBJECT_NONE, PAYLOAD_CONTAINER, NULL},
    {"GET", "/containers/*/json", "", SUBJECT_CONTAINER, PAYLOAD_NONE, NULL},
    {"HEAD", "/containers/*/archive", " path ", SUBJECT_UNSTARTED, PAYLOAD_NONE, NULL},
    {"PUT", "/containers/*/archive", " path noOverwriteDirNonDir ", SUBJECT_UNSTARTED, PAYLOAD_TAR, NULL},
    {"POST", "/containers/*/attach", " stream stdin stdout stderr ", SUBJECT_CONTAINER, PAYLOAD_STREAM, NULL},
    {"POST", "/containers/*/start", "", SUBJECT_CONTAINER, PAYLOAD_NONE, NULL},
    {"POST", "/containers/*/wait", " condition ", SUBJECT_CONTAINER, PAYLOAD_NONE, NULL},
    {"POST", "/containers/*/kill", " signal ", SUBJECT_CONTAINER, PAYLOAD_NONE, NULL},
    {"DELETE", "/containers/*", " force v ", SUBJECT_CONTAINER, PAYLOAD_NONE, NULL},
};

/* Queries. */

/* Adds the guard's label to a listing's filters. The daemon lists only what has every label. */
static bool only_our_own(const struct guard_settings *settings, json_t *query, struct error *err)
{
    const char *text = json_text_at(query, "filters");
    OWNED(json) json_t *filters = text && *text ? json_loads(text, JSON_REJECT_DUPLICATES, NULL) : json_object();
    if (!json_object_get(filters, "label"))
        json_object_set_new(filters, "label", json_object());
    OWNED_MEMORY char *label = xasprintf(GUARD_LABEL "=%s", settings->name);
    if (json_object_set_new(json_object_get(filters, "label"), label, json_true()) < 0)
        return error_invalid(err, "the filters must look like {\"label\":{\"NAME=VALUE\":true}}");
    OWNED_MEMORY char *narrowed = json_compact(filters);
    json_object_set_new(query, "filters", json_string(narrowed));
    return true;
}

/* Any other source is a URL for the daemon to fetch. */
static bool only_import(const struct guard_settings *settings, json_t *query, struct error *err)
{
    const char *image = json_text_at(query, "repo");
    if (!same_text(json_text_at(query, "fromSrc"), "-") || !image || !guard_is_image(image))
        return error_invalid(err, "an image can be imported only from the request, and as NAME or NAME:TAG");
    json_object_set_new(query, "repo", json_sprintf(GUARD_IMAGE_PREFIX "%s", settings->name, image));
    return true;
}

/* NULL unless it is well-formed, and text. */
static json_t *decode_value(const char *text)
{
    OWNED(buffer) struct buffer value = {0};
    for (const char *c = text; *c; c++) {
        char byte = (char)(*c == '+' ? ' ' : *c);
        if (*c == '%') {
            if (!isxdigit((unsigned char)c[1]) || !isxdigit((unsigned char)c[2]))
                return NULL;
            byte = (char)strtol((char[]){c[1], c[2], '\0'}, NULL, 16);
            c += 2;
        }
        if (!byte)
            return NULL;
        buffer_append(&value, &byte, 1);
    }
    return json_string(buffer_text(&value));
}

static bool read_query(const struct call *call, char *text, json_t *query, struct error *err)
{
    while (text && *text) {
        char *value = strsep(&text, "&"), *key = strsep(&value, "=");
        OWNED_MEMORY char *spaced = xasprintf(" %s ", key);
        if (!guard_is_name(key) || !strstr(call->keys, spaced))
            return error_invalid(err, "the parameter \"%.100s\" is not allowed", key);
        if (json_object_get(query, key) || json_object_set_new(query, key, decode_value(value ? value : "")) < 0)
            return error_invalid(err, "the parameter \"%s\" must be given once, as text", key);
    }
    return true;
}

static void write_query(json_t *query, struct buffer *out)
{
    char separator = '?';
    const char *key;
    json_t *value;
    json_object_foreach (query, key, value) {
        buffer_printf(out, "%c%s=", separator, key);
        for (const unsigned char *c = (const unsigned char *)json_string_value(value); *c; c++)
            buffer_printf(out, isalnum(*c) ? "%c" : "%%%02X", *c);
        separator = '&';
    }
}

/* Paths. None is decoded or tidied: one that would need it matches no call. */

/* The size of a prefix like /v1.41. Before 1.24, starting a container could change its settings. */
static size_t version_size(const char *path)
{
    if (!starts_with(path, "/v1.") || !isdigit((unsigned char)path[4]) || !isdigit((unsigned char)path[5]))
        return 0;
    return strncmp(path + 4, "24", 2) >= 0 ? strlen("/v1.24") : 0;
}

/* The daemon's name for the subject, which is empty for a call without one; or NULL when the path is not this call's.
 */
static char *match_path(const struct guard_settings *settings, const struct call *call, const char *path)
{
    const char *star = strchr(call->path, '*');
    if (!star)
        return same_text(path, call->path) ? xstrdup("") : NULL;
    size_t before = (size_t)(star - call->path), after = strlen(star + 1), size = strlen(path);
    if (size <= before + after || strncmp(path, call->path, before) != 0 || !ends_with(path, star + 1))
        return NULL;
    OWNED_MEMORY char *name = xstrndup(path + before, size - before - after);
    if (call->subject == SUBJECT_IMAGE)
        return guard_is_image(name) ? xasprintf(GUARD_IMAGE_PREFIX "%s", settings->name, name) : NULL;
    if (!guard_is_name(name))
        return NULL;
    return call->subject == SUBJECT_VOLUME ? xasprintf(GUARD_VOLUME_PREFIX "%s", settings->name, name) : TAKE(name);
}

bool guard_judge(const struct guard_settings *settings, const char *method, const char *target,
                 struct allowed_call *out, struct error *err)
{
    OWNED_MEMORY char *path = xstrdup(target);
    char *query_text = path;
    strsep(&query_text, "?");
    size_t version = version_size(path);
    const struct call *call = NULL;
    for (size_t i = 0; i < COUNT_OF(calls) && !call; i++)
        if (same_text(method, calls[i].method) && (out->name = match_path(settings, &calls[i], path + version)))
            call = &calls[i];
    if (!call)
        return error_invalid(err, "sandbatch does not need this call");

    out->method = call->method;
    out->subject = call->subject;
    out->payload = call->payload;
    OWNED(json) json_t *query = json_object();
    if (!read_query(call, query_text, query, err) || (call->adjust && !call->adjust(settings, query, err)))
        return false;
    const char *star = strchrnul(call->path, '*');
    out->before = xasprintf("%.*s%.*s", (int)version, path, (int)(star - call->path), call->path);
    struct buffer after = {0};
    buffer_add(&after, *star ? star + 1 : "");
    write_query(query, &after);
    out->after = buffer_take(&after);
    return true;
}

void allowed_call_cleanup(struct allowed_call *allowed)
{
    free(allowed->before);
    free(allowed->name);
    free(allowed->after);
}
