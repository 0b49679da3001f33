#include "jobs/policy/replay_ignore.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fnmatch.h>
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/embedded.h"

EMBEDDED(replay_ignore_yaml)

DEFINE_OWNED(pattern, pcre2_code, pcre2_code_free)
DEFINE_OWNED(match_data, pcre2_match_data, pcre2_match_data_free)

enum { PATTERN_MAX_BYTES = 1000 };

struct replay_ignore {
    struct strings globs; /* the paths as fnmatch takes them, with / for each dot */
    struct text_pattern {
        pcre2_code *code;
    } * patterns;
    size_t pattern_count;
};

static pcre2_code *compile(const char *pattern, struct error *err)
{
    int problem;
    size_t offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_NEVER_UTF, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[120];
        pcre2_get_error_message(problem, message, sizeof(message));
        error_invalid(err, "\"%.100s\" is not a regular expression: %s", pattern, message);
    }
    return code;
}

static bool check_path(const char *path, struct error *err)
{
    return strlen(path) <= PATTERN_MAX_BYTES || error_invalid(err, "it may have at most %d bytes", PATTERN_MAX_BYTES);
}

static bool check_pattern(const char *pattern, struct error *err)
{
    OWNED(pattern) pcre2_code *code = check_path(pattern, err) ? compile(pattern, err) : NULL;
    return code != NULL;
}

static const struct field fields[] = {
    FIELD("fields", LIST_OF(CHECKED_TEXT(check_path)), "Paths in a JSON request, such as messages[*].id"),
    FIELD("text", LIST_OF(CHECKED_TEXT(check_pattern)), "Regular expressions for text in any of its strings"),
    {0},
};

const struct shape replay_ignore_shape = {.kind = SHAPE_RECORD, .fields = fields};

static void add_glob(struct replay_ignore *ignore, const char *path)
{
    OWNED(buffer) struct buffer glob = {0};
    path += starts_with(path, "$.") || starts_with(path, "$[");
    buffer_add(&glob, *path == '.' || *path == '[' ? "" : "/");
    for (const char *c = path; *c; c++) {
        buffer_add(&glob, strchr("[]?\\", *c) ? "\\" : "");
        buffer_append(&glob, *c == '.' ? "/" : c, 1);
    }
    strings_add(&ignore->globs, buffer_text(&glob));
}

static void add_table(struct replay_ignore *ignore, const json_t *table)
{
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(table, "fields"), i, item)
        add_glob(ignore, json_string_value(item));
    json_array_foreach (json_object_get(table, "text"), i, item)
        APPEND(ignore->patterns, ignore->pattern_count)->code = compile(json_string_value(item), IGNORED_ERROR);
}

struct replay_ignore *replay_ignore_new(const json_t *own)
{
    OWNED(json) json_t *built_in = schema_read_built_in(&replay_ignore_shape, embedded_replay_ignore_yaml);
    struct replay_ignore *ignore = xcalloc(1, sizeof(*ignore));
    add_table(ignore, built_in);
    add_table(ignore, own);
    return ignore;
}

void replay_ignore_free(struct replay_ignore *ignore)
{
    if (!ignore)
        return;
    for (size_t i = 0; i < ignore->pattern_count; i++)
        pcre2_code_free(ignore->patterns[i].code);
    free(ignore->patterns);
    strings_cleanup(&ignore->globs);
    free(ignore);
}

/* Puts a * in the place of each match. */
static void mask(const pcre2_code *code, pcre2_match_data *match, json_t *string)
{
    const char *text = json_string_value(string);
    const size_t size = json_string_length(string), *found = pcre2_get_ovector_pointer(match);
    OWNED(buffer) struct buffer masked = {0};
    size_t done = 0;
    while (pcre2_match(code, (PCRE2_SPTR)text, size, done, PCRE2_NOTEMPTY, match, NULL) >= 0 && found[0] >= done &&
           found[1] > found[0]) {
        buffer_append(&masked, text + done, found[0] - done);
        buffer_add(&masked, "*");
        done = found[1];
    }
    if (!done)
        return;
    buffer_append(&masked, text + done, size - done);
    json_string_setn_nocheck(string, masked.data, masked.size);
}

static bool is_ignored(const struct replay_ignore *ignore, const struct buffer *path)
{
    for (size_t i = 0; i < ignore->globs.count; i++)
        if (fnmatch(ignore->globs.items[i], buffer_text(path), FNM_PATHNAME) == 0)
            return true;
    return false;
}

static void strip(const struct replay_ignore *ignore, pcre2_match_data *match, json_t *value, struct buffer *path)
{
    for (size_t i = 0; json_is_string(value) && i < ignore->pattern_count; i++)
        mask(ignore->patterns[i].code, match, value);
    const size_t path_size = path->size;
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_printf(path, "[%zu]", i);
        if (is_ignored(ignore, path))
            json_array_set_new(value, i, json_null());
        else
            strip(ignore, match, json_array_get(value, i), path);
        buffer_resize(path, path_size);
    }
    const char *key;
    json_t *member;
    void *next;
    json_object_foreach_safe (value, next, key, member) {
        buffer_printf(path, "/%.200s", key);
        if (is_ignored(ignore, path))
            json_object_del(value, key);
        else
            strip(ignore, match, member, path);
        buffer_resize(path, path_size);
    }
}

json_t *replay_ignore_apply(const struct replay_ignore *ignore, const struct buffer *body)
{
    json_t *value = json_loadb(buffer_text(body), body->size, JSON_ALLOW_NUL, NULL);
    if (!value)
        value = json_stringn_nocheck(buffer_text(body), body->size);
    OWNED(match_data) pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    OWNED(buffer) struct buffer path = {0};
    strip(ignore, match, value, &path);
    return value;
}
