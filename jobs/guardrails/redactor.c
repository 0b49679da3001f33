#include "jobs/guardrails/redactor.h"

#include <string.h>

#include "jobs/base/text.h"

#define MAX_HELD_WORD_BYTES 4096

enum role { ROLE_PUNCTUATION, ROLE_STRING, ROLE_WORD, ROLE_OTHER };

static bool is_word_byte(char c)
{
    static const bool letters[256] = {['+'] = 1, ['-'] = 1, ['.'] = 1, ['E'] = 1, ['a'] = 1, ['e'] = 1, ['f'] = 1,
                                      ['l'] = 1, ['n'] = 1, ['r'] = 1, ['s'] = 1, ['t'] = 1, ['u'] = 1};
    return (c >= '0' && c <= '9') || letters[(uint8_t)c];
}

static bool continues_word(const struct json_position *syntax, char c)
{
    return syntax->state == SYNTAX_WORD && is_word_byte(c) && (c != '-' || (syntax->previous | 0x20) == 'e');
}

static enum role step_outside_strings(struct json_position *syntax, char c)
{
    /* A bracket starts afresh, for log lines that end in JSON. */
    if (c == '{' || c == '[') {
        syntax->state = SYNTAX_BETWEEN;
        return ROLE_PUNCTUATION;
    }
    if (syntax->state == SYNTAX_NOT_JSON)
        return ROLE_OTHER;
    if (continues_word(syntax, c) || (syntax->state == SYNTAX_BETWEEN && is_word_byte(c))) {
        syntax->word_size = syntax->state == SYNTAX_WORD ? syntax->word_size + 1 : 1;
        syntax->state = SYNTAX_WORD;
        syntax->previous = c;
        return ROLE_WORD;
    }
    if (c == '"')
        syntax->state = SYNTAX_STRING;
    else if (c == ',' || c == ':')
        syntax->state = SYNTAX_BETWEEN;
    else if (c == ' ' || c == '\t' || c == '\r')
        syntax->state = syntax->state == SYNTAX_BETWEEN ? SYNTAX_BETWEEN : SYNTAX_AFTER_VALUE;
    else
        syntax->state = c == '}' || c == ']' ? SYNTAX_AFTER_VALUE : SYNTAX_NOT_JSON;
    return syntax->state == SYNTAX_NOT_JSON ? ROLE_OTHER : ROLE_PUNCTUATION;
}

/* Moves past one byte, and says what it was. */
static inline enum role step(struct json_position *syntax, char c)
{
    bool in_string = syntax->state == SYNTAX_STRING || syntax->state == SYNTAX_ESCAPE;
    if (c == '\n') {
        syntax->state = SYNTAX_BETWEEN;
        return in_string ? ROLE_OTHER : ROLE_PUNCTUATION;
    }
    if (!in_string)
        return step_outside_strings(syntax, c);
    if (syntax->state == SYNTAX_STRING && c == '"') {
        syntax->state = SYNTAX_AFTER_VALUE;
        return ROLE_PUNCTUATION;
    }
    syntax->state = syntax->state == SYNTAX_STRING && c == '\\' ? SYNTAX_ESCAPE : SYNTAX_STRING;
    return ROLE_STRING;
}

static void step_over(struct json_position *syntax, const char *data, size_t size)
{
    const char *line_feed = memrchr(data, '\n', size);
    for (const char *at = line_feed ? line_feed : data; at < data + size; at++)
        step(syntax, *at);
}

/* The rest of a number or of a UTF-8 character goes with its hidden start. */
static bool follows_into_marker(const struct redactor *redactor, char c)
{
    return redactor->marker == MARKER_QUOTED ? continues_word(&redactor->syntax, c)
                                             : redactor->marker == MARKER_PLAIN && utf8_is_continuation(c);
}

void redactor_keep(struct redactor *redactor, const char *data, size_t size)
{
    for (; size > 0 && follows_into_marker(redactor, *data); data++, size--)
        step(&redactor->syntax, *data);
    if (size == 0)
        return;
    redactor->marker = MARKER_NONE;
    redactor->binary = redactor->binary || memchr(data, '\0', size);
    if (!redactor->binary)
        step_over(&redactor->syntax, data, size);
    buffer_append(&redactor->out, data, size);
}

static void add_marker(struct redactor *redactor, bool quoted, const char *rule_name)
{
    if (redactor->marker != MARKER_NONE)
        return;
    buffer_add(&redactor->out, quoted ? "\"[REDACTED:" : "[REDACTED:");
    buffer_add(&redactor->out, rule_name);
    buffer_add(&redactor->out, quoted ? "]\"" : "]");
    redactor->marker = quoted ? MARKER_QUOTED : MARKER_PLAIN;
}

static bool may_be_json(struct json_position syntax, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (step(&syntax, data[i]) == ROLE_OTHER)
            return false;
    return true;
}

/* Keeps the punctuation. Each stretch of a string becomes a marker, and each number a string that holds one. */
static void hide_in_json(struct redactor *redactor, const char *data, size_t size, const char *rule_name)
{
    for (size_t i = 0; i < size; i++) {
        enum role role = step(&redactor->syntax, data[i]);
        if (role == ROLE_PUNCTUATION) {
            buffer_append(&redactor->out, &data[i], 1);
            redactor->marker = MARKER_NONE;
            continue;
        }
        size_t written = role == ROLE_WORD && redactor->marker == MARKER_NONE ? redactor->syntax.word_size - 1 : 0;
        if (written > 0 && written <= redactor->out.size && redactor->holds_back_numbers)
            buffer_resize(&redactor->out, redactor->out.size - written);
        add_marker(redactor, role == ROLE_WORD, rule_name);
    }
}

void redactor_hide(struct redactor *redactor, const char *data, size_t size, const char *rule_name)
{
    if (redactor->binary) {
        memset(buffer_reserve(&redactor->out, size), '*', size);
        buffer_resize(&redactor->out, redactor->out.size + size);
        return;
    }
    /* A character whose first byte is out already has to be completed. */
    size_t rest = utf8_continuation_size(data, size);
    redactor_keep(redactor, data, rest);
    data += rest;
    size -= rest;
    if (may_be_json(redactor->syntax, data, size)) {
        hide_in_json(redactor, data, size, rule_name);
    } else {
        add_marker(redactor, false, rule_name);
        step_over(&redactor->syntax, data, size);
    }
}

bool redactor_flush(struct redactor *redactor, bool last, sink_fn *sink, void *context, struct error *err)
{
    const struct json_position *syntax = &redactor->syntax;
    size_t size = redactor->out.size;
    if (!last && redactor->holds_back_numbers && !redactor->binary && redactor->marker == MARKER_NONE &&
        syntax->state == SYNTAX_WORD && syntax->word_size <= MAX_HELD_WORD_BYTES && syntax->word_size <= size)
        size -= syntax->word_size;
    if (size == 0)
        return true;
    if (!sink(context, redactor->out.data, size, err))
        return false;
    buffer_consume(&redactor->out, size);
    return true;
}

void redactor_cleanup(struct redactor *redactor)
{
    buffer_cleanup(&redactor->out);
}
