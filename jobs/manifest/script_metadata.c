/* Of the block's TOML, only the array `dependencies` is read. All else is stepped over. */
#include "jobs/manifest/script_metadata.h"

#include <string.h>

static bool line_is(const char *line, const char *text)
{
    return starts_with(line, text) && strchr("\r\n", line[strlen(text) + strspn(line + strlen(text), " \t")]);
}

/* The block ends at the last "# ///" of its run of comment lines. */
static bool extract_block(const char *script, struct buffer *toml, bool *found, struct error *err)
{
    size_t end = SIZE_MAX;
    script += starts_with(script, "\xef\xbb\xbf") ? 3 : 0;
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

bool script_dependencies(const char *script, json_t **out, struct error *err)
{
    OWNED(buffer) struct buffer toml = {0};
    bool found = false;
    *out = NULL;
    if (!extract_block(script, &toml, &found, err))
        return false;
    OWNED(json) json_t *list = found ? json_array() : NULL;
    /* A table's heading ends the keys at the top. */
    for (const char *at = buffer_text(&toml); *(at = skip_blank(at)) && *at != '[';) {
        const char *key = at + strspn(at, "\"'"), *equals = at + strcspn(at, "=\n");
        bool wanted = starts_with(key, "dependencies") && strchr("\"' \t=", key[strlen("dependencies")]);
        if (*equals != '=' || (wanted && !read_array(skip_blank(equals + 1), list)) || !(at = skip_value(equals + 1)))
            return error_invalid(err,
                                 "the script's \"# /// script\" block cannot be read at \"%.*s\"; write, for example, "
                                 "# dependencies = [\"httpx\"]",
                                 (int)min64((int64_t)strcspn(key, "\n"), 60), key);
    }
    *out = TAKE(list);
    return true;
}
