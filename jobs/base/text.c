#include "jobs/base/text.h"

#include <ctype.h>
#include <nettle/base64.h>
#include <string.h>
#include <utf8proc.h>

/* Reads one character, and gives its size. A bad byte is one byte with the code point -1. */
static size_t next_character(const uint8_t *at, size_t size, int32_t *code_point)
{
    if (*at < 0x80) {
        *code_point = *at;
        return 1;
    }
    utf8proc_ssize_t used = utf8proc_iterate(at, (utf8proc_ssize_t)size, code_point);
    if (used > 0)
        return (size_t)used;
    *code_point = -1;
    return 1;
}

size_t utf8_valid_size(const char *data, size_t size)
{
    size_t at = 0;
    while (at < size) {
        uint64_t word = UINT64_MAX;
        if (size - at >= sizeof(word))
            memcpy(&word, data + at, sizeof(word));
        int32_t code_point;
        utf8proc_ssize_t used = sizeof(word);
        if (word & UINT64_C(0x8080808080808080))
            used = utf8proc_iterate((const uint8_t *)data + at, (utf8proc_ssize_t)(size - at), &code_point);
        if (used <= 0)
            break;
        at += (size_t)used;
    }
    return at;
}

bool text_is_valid(const void *data, size_t size)
{
    return !size || (!memchr(data, 0, size) && utf8_valid_size(data, size) == size);
}

size_t utf8_bom_size(const char *text)
{
    return starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
}

size_t utf8_start(const char *text, size_t at)
{
    for (size_t back = 0; back <= 3 && back <= at; back++)
        if (!utf8_is_continuation(text[at - back]))
            return at - back;
    return at;
}

size_t utf8_continuation_size(const char *text, size_t size)
{
    size_t count = 0;
    while (count < size && count < 3 && utf8_is_continuation(text[count]))
        count++;
    return count;
}

void text_append_valid(struct buffer *out, const void *data, size_t size)
{
    const char *bytes = data;
    buffer_reserve(out, size);
    for (size_t done = 0, valid_end = 0; done < size; done++) {
        if (valid_end <= done)
            valid_end = done + utf8_valid_size(bytes + done, size - done);
        size_t good = strnlen(bytes + done, valid_end - done);
        buffer_append(out, bytes + done, good);
        done += good;
        if (done < size)
            buffer_add(out, "\xef\xbf\xbd");
    }
}

static bool steers_terminal(int32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f) ||
           (code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);
}

void text_append_inert(struct buffer *out, const void *data, size_t size, bool multiline)
{
    const uint8_t *bytes = data;
    buffer_reserve(out, size);
    for (size_t done = 0, used; done < size; done += used) {
        int32_t code_point;
        used = next_character(bytes + done, size - done, &code_point);
        if (!steers_terminal(code_point) || (multiline && (code_point == '\n' || code_point == '\t')))
            buffer_append(out, bytes + done, used);
        else if (code_point == '\n' || code_point == '\t' || code_point == '\r')
            buffer_add(out, code_point == '\n' ? "\\n" : code_point == '\t' ? "\\t" : "\\r");
        else if (used == 1)
            buffer_printf(out, "\\x%02x", bytes[done]);
        else
            buffer_printf(out, "\\u%04x", (unsigned)code_point);
    }
}

enum { WORD_MAX = 64 };

/* Edits, with a swap of neighbours as one, and ignoring case. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (!i || !j) {
                cost[i][j] = (uint8_t)(i + j);
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            int64_t best = min64(min64(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_size][b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t word_size = strlen(suggestion->word), size = strlen(candidate);
    if (word_size > WORD_MAX || size > WORD_MAX)
        return;
    size_t distance = edit_distance(suggestion->word, word_size, candidate, size);
    if (distance <= (word_size > 4 ? 2U : 1U) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

void base64_append(struct buffer *out, const void *data, size_t size)
{
    base64_encode_raw(buffer_reserve(out, BASE64_ENCODE_RAW_LENGTH(size)), size, data);
    buffer_resize(out, out->size + BASE64_ENCODE_RAW_LENGTH(size));
}

bool base64_decode(struct buffer *out, const char *text, size_t size)
{
    struct base64_decode_ctx state;
    base64_decode_init(&state);
    size_t decoded = 0;
    uint8_t *room = (uint8_t *)buffer_reserve(out, BASE64_DECODE_LENGTH(size));
    bool valid = base64_decode_update(&state, &decoded, room, size, text) && base64_decode_final(&state);
    buffer_resize(out, out->size + (valid ? decoded : 0));
    return valid;
}
