/* Says what each byte of a JSON text is, and how deeply it is nested. It checks nothing, converts nothing and stores
 * nothing, so it suits streams of any size. Every reader of JSON that cannot use jansson is built on it.
 * jobs/sanitise/json_scan.h adds the grammar. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum json_byte {
    JSON_BYTE_SPACE,
    JSON_BYTE_OPEN,  /* { or [ */
    JSON_BYTE_CLOSE, /* } or ] */
    JSON_BYTE_COMMA,
    JSON_BYTE_COLON,
    JSON_BYTE_WORD, /* of a number, true, false or null, or anything else outside a string */
    JSON_BYTE_STRING_START,
    JSON_BYTE_STRING, /* between the quotes */
    JSON_BYTE_STRING_END,
};

/* Starts as {0}. The members describe the place after the last byte. */
struct json_lexer {
    int64_t depth;
    bool in_string;
    bool escaped; /* the last byte was a backslash that starts an escape */
};

static inline enum json_byte json_lex(struct json_lexer *lexer, char byte)
{
    if (lexer->in_string) {
        lexer->in_string = lexer->escaped || byte != '"';
        lexer->escaped = !lexer->escaped && byte == '\\';
        return lexer->in_string ? JSON_BYTE_STRING : JSON_BYTE_STRING_END;
    }
    switch (byte) {
    case '"':
        lexer->in_string = true;
        return JSON_BYTE_STRING_START;
    case '{':
    case '[':
        lexer->depth++;
        return JSON_BYTE_OPEN;
    case '}':
    case ']':
        lexer->depth -= lexer->depth > 0;
        return JSON_BYTE_CLOSE;
    case ',':
        return JSON_BYTE_COMMA;
    case ':':
        return JSON_BYTE_COLON;
    default:
        return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n' ? JSON_BYTE_SPACE : JSON_BYTE_WORD;
    }
}
