#include "jobs/sanitise/decode.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "jobs/base/text.h"

struct byte_order_mark byte_order_mark(const void *start, size_t size)
{
    static const struct {
        const char *bytes;
        struct byte_order_mark mark;
    } marks[] = {
        {"\xef\xbb\xbf", {"UTF-8", 3}}, {"\xff\xfe\0\0", {"UTF-32LE", 4}}, {"\0\0\xfe\xff", {"UTF-32BE", 4}},
        {"\xff\xfe", {"UTF-16LE", 2}},  {"\xfe\xff", {"UTF-16BE", 2}},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (size >= marks[i].mark.size && memcmp(start, marks[i].bytes, marks[i].mark.size) == 0)
            return marks[i].mark;
    return (struct byte_order_mark){0};
}

/* Python's names for what iconv calls something else. Latin-1 means windows-1252, as it does on the web. */
static const char *iconv_name(const char *encoding)
{
    static const char *const aliases[][2] = {
        {"latin1", "WINDOWS-1252"}, {"latin-1", "WINDOWS-1252"}, {"ISO-8859-1", "WINDOWS-1252"},
        {"utf-8-sig", "UTF-8"},     {"utf-16-le", "UTF-16LE"},   {"utf-16-be", "UTF-16BE"},
        {"macroman", "MACINTOSH"},  {"mac-roman", "MACINTOSH"},
    };
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcasecmp(encoding, aliases[i][0]) == 0)
            return aliases[i][1];
    return encoding;
}

bool decoder_open(struct decoder *decoder, const char *encoding, struct error *err)
{
    /* No slash, as //IGNORE would drop bad bytes in silence; and an empty name would mean the locale's. */
    if (*encoding && !strpbrk(encoding, "/, ")) {
        decoder->converter = iconv_open("UTF-8", iconv_name(encoding));
        decoder->converts = (intptr_t)decoder->converter != -1;
    }
    return decoder->converts ||
           error_invalid(err, "unknown encoding \"%.100s\"; `iconv -l` lists them, such as windows-1252", encoding);
}

bool encoding_check(const char *name, struct error *err)
{
    OWNED(decoder) struct decoder decoder = {0};
    return decoder_open(&decoder, name, err);
}

static bool pass_utf8(struct buffer *waiting, struct buffer *out)
{
    size_t valid = utf8_valid_size(waiting->data, waiting->size);
    buffer_append(out, waiting->data, valid);
    buffer_consume(waiting, valid);
    return waiting->size < 4;
}

/* With no `in`, it flushes a letter that iconv holds back in case an accent follows. */
static bool convert(iconv_t converter, char **in, size_t *left, struct buffer *out)
{
    enum { STEP = 64 * 1024 };
    for (;;) {
        size_t room = STEP;
        char *start = buffer_reserve(out, room), *end = start;
        int cause = iconv(converter, in, left, &end, &room) == (size_t)-1 ? errno : 0;
        size_t valid = utf8_valid_size(start, STEP - room); /* glibc lets code points past U+10FFFF through */
        buffer_resize(out, out->size + valid);
        if (valid != STEP - room || cause != E2BIG)
            return valid == STEP - room && cause != EILSEQ;
    }
}

bool decoder_feed(struct decoder *decoder, const void *data, size_t size, struct buffer *out)
{
    buffer_append(&decoder->waiting, data, size);
    if (!decoder->converts)
        return pass_utf8(&decoder->waiting, out);
    char *in = decoder->waiting.data;
    size_t left = decoder->waiting.size;
    bool valid = convert(decoder->converter, &in, &left, out);
    buffer_consume(&decoder->waiting, decoder->waiting.size - left);
    return valid;
}

bool decoder_finish(struct decoder *decoder, struct buffer *out)
{
    return !decoder->waiting.size && (!decoder->converts || convert(decoder->converter, NULL, NULL, out));
}

void decoder_cleanup(struct decoder *decoder)
{
    if (decoder->converts)
        iconv_close(decoder->converter);
    buffer_cleanup(&decoder->waiting);
    *decoder = (struct decoder){0};
}

bool decode_text(const char *data, size_t size, const char *encoding, struct buffer *out, struct error *err)
{
    struct byte_order_mark mark = byte_order_mark(data, size);
    if (mark.encoding)
        encoding = mark.encoding;
    OWNED(decoder) struct decoder decoder = {0};
    if (encoding && !decoder_open(&decoder, encoding, err))
        return false;
    if (decoder_feed(&decoder, data + mark.size, size - mark.size, out) && decoder_finish(&decoder, out))
        return true;
    size_t line = 1;
    for (size_t i = 0; i < out->size; i++)
        line += out->data[i] == '\n';
    return error_invalid(err, "line %zu is not valid %s; save it as UTF-8", line, encoding ? encoding : "UTF-8");
}
