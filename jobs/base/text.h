/* Checks, cuts and prints untrusted bytes as UTF-8 text. */
#pragma once

#include "jobs/base/buffer.h"

/* True for well-formed UTF-8 with no NUL. */
bool text_is_valid(const void *data, size_t size);
/* The size of the well-formed UTF-8 at the start of the data. NUL counts as well-formed. */
size_t utf8_valid_size(const char *data, size_t size);

/* 3 if the string starts with UTF-8's byte order mark, which Windows editors add, and otherwise 0. */
size_t utf8_bom_size(const char *text);

/* True for a byte that is inside a UTF-8 character, after its first. */
static inline bool utf8_is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The offset of the first byte of the character that contains `text[at]`. It is a safe place to cut the text. */
size_t utf8_start(const char *text, size_t at);
/* How many of the first `size` bytes continue a character that began before `text`: at most 3. */
size_t utf8_continuation_size(const char *text, size_t size);
/* Appends the bytes as valid UTF-8, with U+FFFD for each NUL and bad byte. */
void text_append_valid(struct buffer *out, const void *data, size_t size);
/* Appends the bytes so that they cannot drive a terminal: control characters, bidi controls and bad bytes
 * are spelled out (\x1b, \u202e). Line feeds and tabs stay only when `multiline`. */
void text_append_inert(struct buffer *out, const void *data, size_t size, bool multiline);

void base64_append(struct buffer *out, const void *data, size_t size);
/* Appends the decoded bytes. Blanks are skipped. False, with nothing appended, if the text is not base64. */
bool base64_decode(struct buffer *out, const char *text, size_t size);

/* Finds the candidate that a mistyped word most likely meant. Start as {.word = ...} and offer each one. */
struct suggestion {
    const char *word;
    const char *best; /* NULL when nothing is close */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
