/* Bytes in some encoding to whole, valid UTF-8 characters, a chunk at a time. */
#pragma once

#include <iconv.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

struct detected_encoding {
    const char *name; /* NULL when the start does not tell */
    size_t bom_size;
};

/* Knows the byte order marks, and UTF-16 without one by its zero bytes. */
struct detected_encoding encoding_detect(const void *start, size_t size);
/* An ERROR_INVALID unless this host can read the encoding. */
MUST_CHECK bool encoding_check(const char *name, struct error *err);

/* People say Latin-1 or ISO 8859 for what Windows saved, which has letters and signs where those have control
 * characters. This is that code page, or NULL for an encoding of another family. */
const char *encoding_on_windows(const char *name);

/* Starts as {0}, which reads UTF-8. Latin-1 is read as browsers read it, with the signs of windows-1252. */
struct decoder {
    bool converts;
    bool is_latin1;
    iconv_t converter;
    struct buffer waiting; /* a character that the last chunk cut short */
};

MUST_CHECK bool decoder_open(struct decoder *decoder, const char *encoding, struct error *err);
/* Appends to `out`. False at bytes that are not in the encoding, after appending all that came before them. */
bool decoder_feed(struct decoder *decoder, const void *data, size_t size, struct buffer *out);
/* False when the input stopped inside a character. */
bool decoder_finish(struct decoder *decoder, struct buffer *out);
void decoder_cleanup(struct decoder *decoder);
