/* Turns bytes into valid UTF-8, with iconv. The encoding is the one that a byte order mark or the caller states, and
 * otherwise UTF-8. Nothing is guessed. */
#pragma once

#include <iconv.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

struct byte_order_mark {
    const char *encoding; /* NULL when there is none */
    size_t size;
};

struct byte_order_mark byte_order_mark(const void *start, size_t size);
/* An ERROR_INVALID unless this host can read the encoding. */
MUST_CHECK bool encoding_check(const char *name, struct error *err);
/* Appends a whole file to `out`, without its byte order mark. `encoding` may be NULL. An ERROR_INVALID names the line.
 */
MUST_CHECK bool decode_text(const char *data, size_t size, const char *encoding, struct buffer *out, struct error *err);

/* Decodes a stream, a chunk at a time. Starts as {0}, which reads UTF-8. */
struct decoder {
    bool converts;
    iconv_t converter;
    struct buffer waiting; /* a character that the last chunk cut short */
};

MUST_CHECK bool decoder_open(struct decoder *decoder, const char *encoding, struct error *err);
/* Appends to `out`. False at bytes that are not in the encoding, after appending all that came before them. */
bool decoder_feed(struct decoder *decoder, const void *data, size_t size, struct buffer *out);
/* False when the input stopped inside a character. */
bool decoder_finish(struct decoder *decoder, struct buffer *out);
void decoder_cleanup(struct decoder *decoder);
