#include "jobs/dockerfile/words.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "jobs/base/environment.h"

enum { NESTING_MAX = 16, TRIMMED_BYTES_MAX = 1024 };

struct lexer {
    const char *at;
    char escape;
    bool is_document;
    int depth;
    const struct strings *variables;
    struct error *err;
};

void words_split(const char *text, char escape, struct strings *out)
{
    for (const char *at = text; *(at += strspn(at, " \t"));) {
        const char *start = at;
        for (char quote = 0; *at && (quote || !isblank((unsigned char)*at)); at++) {
            if (*at == escape && quote != '\'' && at[1])
                at++;
            else if (*at == quote)
                quote = 0;
            else if (!quote && (*at == '"' || *at == '\''))
                quote = *at;
        }
        strings_addf(out, "%.*s", (int)(at - start), start);
    }
}

static bool read_until(struct lexer *lexer, char end, struct buffer *out);

static char *read_name(struct lexer *lexer)
{
    const char *start = lexer->at;
    while (isalnum((unsigned char)*lexer->at) || *lexer->at == '_')
        lexer->at++;
    return xstrndup(start, (size_t)(lexer->at - start));
}

static bool part_matches(const char *pattern, const char *start, size_t size)
{
    OWNED_MEMORY char *part = xstrndup(start, size);
    return fnmatch(pattern, part, 0) == 0;
}

/* ${NAME#pattern} and ${NAME%pattern}. */
static void add_trimmed(const char *value, const char *pattern, bool at_start, bool longest, struct buffer *out)
{
    const size_t size = strlen(value);
    for (size_t i = 0; i <= size; i++) {
        const size_t cut = longest ? size - i : i;
        if (part_matches(pattern, at_start ? value : value + size - cut, cut)) {
            buffer_append(out, at_start ? value + cut : value, size - cut);
            return;
        }
    }
    buffer_add(out, value);
}

/* After "${". */
static bool read_braces(struct lexer *lexer, struct buffer *out)
{
    OWNED_MEMORY char *name = read_name(lexer);
    const char *value = environment_get(lexer->variables, name);
    const bool colon = *lexer->at == ':';
    lexer->at += colon;
    const char sign = *lexer->at;
    if (!*name || !sign || !strchr(colon ? "-+?" : "}-+?#%", sign))
        return error_invalid(lexer->err, "${%.60s...} is not supported; write ${NAME}, or add :-, :+, :?, # or %%",
                             name);
    lexer->at++;
    const bool trims = sign == '#' || sign == '%', doubled = trims && *lexer->at == sign;
    lexer->at += doubled;
    OWNED(buffer) struct buffer word = {0};
    if (sign != '}' && !read_until(lexer, '}', &word))
        return false;

    const bool is_set = value && (*value || !colon);
    if (sign == '?' && !is_set)
        return error_invalid(lexer->err, "%s: %.200s", name, word.size ? word.data : "it must be set");
    if (trims && value && strlen(value) > TRIMMED_BYTES_MAX)
        return error_invalid(lexer->err, "%s is too long for %c: the limit is %d bytes", name, sign, TRIMMED_BYTES_MAX);
    if (trims && value)
        add_trimmed(value, buffer_text(&word), sign == '#', doubled, out);
    else if ((sign == '-' && !is_set) || (sign == '+' && is_set))
        buffer_add(out, buffer_text(&word));
    else if (is_set && sign != '+')
        buffer_add(out, value);
    return true;
}

/* After "$". */
static bool read_variable(struct lexer *lexer, struct buffer *out)
{
    if (*lexer->at == '{') {
        lexer->at++;
        return read_braces(lexer, out);
    }
    OWNED_MEMORY char *name = read_name(lexer);
    const char *value = *name ? environment_get(lexer->variables, name) : "$";
    buffer_add(out, value ? value : "");
    return true;
}

/* Between double quotes and in a here-document, the escape character stays before most characters. */
static void read_escaped(struct lexer *lexer, bool in_quotes, struct buffer *out)
{
    const char next = *lexer->at;
    const bool is_special = next == '$' || next == lexer->escape || (in_quotes && next == '"');
    if ((in_quotes || lexer->is_document) && !is_special)
        buffer_append(out, &lexer->escape, 1);
    else if (next)
        buffer_append(out, lexer->at++, 1);
}

static bool read_single_quoted(struct lexer *lexer, struct buffer *out)
{
    const char *end = strchr(lexer->at, '\'');
    if (!end)
        return error_invalid(lexer->err, "a closing ' is missing");
    buffer_append(out, lexer->at, (size_t)(end - lexer->at));
    lexer->at = end + 1;
    return true;
}

/* Reads up to and including `end`, which is NUL for the whole text. */
static bool read_until(struct lexer *lexer, char end, struct buffer *out)
{
    const bool sees_quotes = !lexer->is_document && end != '"';
    if (++lexer->depth > NESTING_MAX)
        return error_invalid(lexer->err, "variables are nested more than %d deep", NESTING_MAX);
    while (*lexer->at != end) {
        if (!*lexer->at)
            return error_invalid(lexer->err, "a closing %c is missing", end);
        const char next = *lexer->at++;
        bool read = true;
        if (next == '$')
            read = read_variable(lexer, out);
        else if (next == lexer->escape)
            read_escaped(lexer, end == '"', out);
        else if (next == '\'' && sees_quotes)
            read = read_single_quoted(lexer, out);
        else if (next == '"' && sees_quotes)
            read = read_until(lexer, '"', out);
        else
            buffer_append(out, &next, 1);
        if (!read)
            return false;
        if (out->size > INSTRUCTION_BYTES_MAX)
            return error_invalid(lexer->err, "it expands to more than the limit of 64K");
    }
    lexer->at += end != '\0';
    lexer->depth--;
    return true;
}

static char *expand(struct lexer lexer)
{
    OWNED(buffer) struct buffer out = {0};
    return read_until(&lexer, '\0', &out) ? buffer_take(&out) : NULL;
}

char *word_expand(const char *word, char escape, const struct strings *variables, struct error *err)
{
    return expand((struct lexer){word, escape, .variables = variables, .err = err});
}

char *document_expand(const char *text, const struct strings *variables, struct error *err)
{
    return expand((struct lexer){text, '\\', .is_document = true, .variables = variables, .err = err});
}

char *word_quote(const char *text)
{
    struct buffer out = {0};
    buffer_add(&out, "'");
    for (const char *at = text; *at; at++) {
        if (*at == '\'')
            buffer_add(&out, "'\"'\"'");
        else
            buffer_append(&out, at, 1);
    }
    buffer_add(&out, "'");
    return buffer_take(&out);
}
