/* Of the block's TOML, only `dependencies` and `requires-python` are read. The other values are stepped over. */
#include "jobs/manifest/script_metadata.h"
#include "jobs/base/text.h"

#include <string.h>

static bool line_is(const char *line, const char *text)
{
    return starts_with(line, text) && strchr("\r\n", line[strlen(text) + strspn(line + strlen(text), " \t")]);
}

/* The block ends at the last "# ///" of its run of comment lines. */
static bool extract_block(const char *script, struct buffer *toml, bool *found, struct error *err)
{
    size_t end = SIZE_MAX;
    script += utf8_bom_size(script);
    for (const char *line = script; *line; line += strcspn(line, "\n"), line += *line != '\0') {
        if (!*found) {
            *found = line_is(line, "# /// script");
            continue;
        }
        if (*line != '#')
            break;
        end = line_is(line, "# ///") ? toml->size : end;
        buffer_append(toml, line + 1, strcspn(line + 1, "\r\n"));
        buffer_add(toml, "\n");
    }
    if (*found && end == SIZE_MAX)
        return error_invalid(err, "the script's \"# /// script\" block has no end; close it with a line \"# ///\"");
    if (*found)
        buffer_resize(toml, end);
    return true;
}

static const char *skip_blank(const char *at)
{
    while (*(at += strspn(at, " \t\n")) == '#')
        at += strcspn(at, "\n");
    return at;
}

/* Gives what follows the string that starts here, or NULL if it has no end. */
static const char *read_string(const char *at, struct buffer *out)
{
    const char quotes[] = {*at, *at, *at, '\0'}, *closing = starts_with(at, quotes) ? quotes : quotes + 2;
    for (at += strlen(closing); !starts_with(at, closing); at++) {
        at += *quotes == '"' && *at == '\\' && at[1] && strchr("\"\\", at[1]);
        if (!*at || (*at == '\n' && closing != quotes))
            return NULL;
        buffer_append(out, at, 1);
    }
    return at + strlen(closing);
}

static bool read_array(const char *at, json_t *out)
{
    if (*at != '[')
        return false;
    for (at = skip_blank(at + 1); *at == '"' || *at == '\''; at = skip_blank(at + 1)) {
        OWNED(buffer) struct buffer text = {0};
        if (!(at = read_string(at, &text)))
            return false;
        json_array_append_new(out, json_lossy_text(buffer_text(&text)));
        if (*(at = skip_blank(at)) != ',')
            break;
    }
    return *at == ']';
}

/* Gives the end of the value that starts here, or NULL. */
static const char *skip_value(const char *at)
{
    for (int depth = 0; at && *at && (depth > 0 || *at != '\n');) {
        OWNED(buffer) struct buffer unused = {0};
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        at = *at == '"' || *at == '\'' ? read_string(at, &unused) : *at == '#' ? at + strcspn(at, "\n") : at + 1;
    }
    return at;
}

/* A dotted key or a table's name, without its spaces and quotes. */
static void append_key(struct buffer *out, const char *start, const char *end)
{
    for (const char *at = start; at < end; at++)
        if (!strchr(" \t\"'[", *at))
            buffer_append(out, at, 1);
}

/* The setting of uv's that says where packages come from, if this key or its inline table has one; else NULL. */
static const char *source_setting(const char *key, const char *value)
{
    static const char *const names[] = {"sources", "index", "extra-index-url", "find-links", "no-index"};
    const bool holds_table = same_text(key, "tool") || same_text(key, "tool.uv");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (starts_with(key, "tool.uv.") && starts_with(key + strlen("tool.uv."), names[i]))
            return same_text(key, "tool.uv.index-strategy") ? NULL : names[i];
        if (holds_table && strstr(value, names[i]))
            return names[i];
    }
    return NULL;
}

static bool read_setting(const char *key, const char *value, json_t *settings)
{
    if (same_text(key, "dependencies"))
        return read_array(value, json_object_get(settings, "pip"));
    if (!same_text(key, "requires-python"))
        return true;
    OWNED(buffer) struct buffer versions = {0};
    if ((*value != '"' && *value != '\'') || !read_string(value, &versions))
        return false;
    json_object_set_new(settings, "python", json_lossy_text(buffer_text(&versions)));
    return true;
}

static bool read_block(const char *toml, json_t *settings, struct error *err)
{
    OWNED(buffer) struct buffer table = {0};
    for (const char *at = skip_blank(toml); *at; at = skip_blank(at)) {
        if (*at == '[') {
            buffer_cleanup(&table);
            append_key(&table, at, at + strcspn(at, "]\n"));
            buffer_add(&table, ".");
            at += strcspn(at, "\n");
            continue;
        }
        const char *equals = at + strcspn(at, "=\n"), *end = *equals == '=' ? skip_value(equals + 1) : NULL;
        OWNED(buffer) struct buffer key = {0};
        buffer_add(&key, buffer_text(&table));
        append_key(&key, at, equals);
        OWNED_MEMORY char *value = end ? xstrndup(equals + 1, (size_t)(end - equals - 1)) : NULL;
        if (!value || !read_setting(buffer_text(&key), skip_blank(value), settings))
            return error_invalid(err,
                                 "the script's \"# /// script\" block cannot be read at \"%.*s\"; write, for example, "
                                 "# dependencies = [\"httpx\"]",
                                 (int)min64((int64_t)strcspn(at, "\n"), 60), at);
        const char *source = source_setting(buffer_text(&key), value);
        if (source)
            return error_invalid(err,
                                 "the script's [tool.uv.%s] is for uv, and pip would look the same names up on its own "
                                 "index; list the packages by path or URL under `setup: {pip: [...]}`",
                                 source);
        at = end;
    }
    return true;
}

bool script_metadata_read(const char *script, json_t **out, struct error *err)
{
    OWNED(buffer) struct buffer toml = {0};
    bool found = false;
    if (!extract_block(script, &toml, &found, err))
        return false;
    OWNED(json) json_t *settings = found ? json_pack("{s[]}", "pip") : NULL;
    if (!read_block(buffer_text(&toml), settings, err))
        return false;
    *out = TAKE(settings);
    return true;
}
