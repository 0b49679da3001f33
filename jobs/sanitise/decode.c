#include "jobs/sanitise/decode.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Latin text in UTF-16: every other byte is zero, and the rest are printable. A table of small numbers is not. */
static bool looks_like_utf16(const uint8_t *data, size_t size, size_t high)
{
    size_t units = (size_t)min64((int64_t)size, 4096) / 2, latin = 0;
    for (size_t i = 0; i < units; i++) {
        uint8_t low = data[2 * i + 1 - high];
        if (data[2 * i + high])
            continue;
        if (low < ' ' && low != '\t' && low != '\n' && low != '\r')
            return false;
        latin += low < 0x7f;
    }
    return units >= 4 && latin * 10 >= units * 7;
}

struct detected_encoding encoding_detect(const void *start, size_t size)
{
    static const struct {
        const char *mark;
        struct detected_encoding found;
    } marks[] = {
        {"\xef\xbb\xbf", {"UTF-8", 3}}, {"\xff\xfe\0\0", {"UTF-32LE", 4}}, {"\0\0\xfe\xff", {"UTF-32BE", 4}},
        {"\xff\xfe", {"UTF-16LE", 2}},  {"\xfe\xff", {"UTF-16BE", 2}},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (size >= marks[i].found.bom_size && memcmp(start, marks[i].mark, marks[i].found.bom_size) == 0)
            return marks[i].found;
    if (looks_like_utf16(start, size, 1))
        return (struct detected_encoding){"UTF-16LE", 0};
    return (struct detected_encoding){looks_like_utf16(start, size, 0) ? "UTF-16BE" : NULL, 0};
}

/* Python's names for what iconv calls something else. */
static const char *iconv_name(const char *encoding)
{
    static const char *const aliases[][2] = {
        {"latin-1", "ISO-8859-1"}, {"utf-8-sig", "UTF-8"},    {"utf-16-le", "UTF-16LE"},
        {"utf-16-be", "UTF-16BE"}, {"macroman", "MACINTOSH"}, {"mac-roman", "MACINTOSH"},
    };
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcasecmp(encoding, aliases[i][0]) == 0)
            return aliases[i][1];
    return encoding;
}

/* The N of ISO 8859-N, however that is spelled; else 0. */
static long iso_8859_part(const char *name)
{
    static const long latin_parts[] = {0, 1, 2, 3, 4, 9, 10, 13, 14, 15};
    const char *iso = strstr(name, "8859");
    const char *rest = iso ? iso + 4 : name + (strncasecmp(name, "latin", 5) == 0 ? 5 : tolower(*name) == 'l');
    long number = rest == name ? 0 : strtol(rest + strspn(rest, "-_"), NULL, 10);
    return iso ? number : number > 0 && number < (long)COUNT_OF(latin_parts) ? latin_parts[number] : 0;
}

const char *encoding_on_windows(const char *name)
{
    static const char *const pages[] = {
        [1] = "windows-1252", [2] = "windows-1250",  [4] = "windows-1257", [5] = "windows-1251",
        [6] = "windows-1256", [7] = "windows-1253",  [8] = "windows-1255", [9] = "windows-1254",
        [11] = "windows-874", [13] = "windows-1257", [16] = "windows-1250"};
    long part = iso_8859_part(name);
    return part <= 0 ? NULL : part < (long)COUNT_OF(pages) && pages[part] ? pages[part] : pages[1];
}

bool decoder_open(struct decoder *decoder, const char *encoding, struct error *err)
{
    /* No slash, as //IGNORE would drop bad bytes in silence; and an empty name would mean the locale's. */
    bool plain = *encoding && !strpbrk(encoding, "/, ");
    decoder->is_latin1 = iso_8859_part(encoding) == 1;
    const char *name = decoder->is_latin1 ? "WINDOWS-1252" : iconv_name(encoding);
    decoder->converts = plain && (intptr_t)(decoder->converter = iconv_open("UTF-8", name)) != -1;
    return decoder->converts ||
           error_invalid(err, "unknown encoding \"%.100s\"; `iconv -l` lists them, such as windows-1252", encoding);
}

bool encoding_check(const char *name, struct error *err)
{
    OWNED(decoder) struct decoder decoder = {0};
    return decoder_open(&decoder, name, err);
}

/* The size of the valid start. NUL counts as valid. */
static size_t valid_prefix(const char *data, size_t size)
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

static bool pass_utf8(struct buffer *waiting, struct buffer *out)
{
    size_t valid = valid_prefix(waiting->data, waiting->size);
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
        size_t valid = valid_prefix(start, STEP - room); /* glibc lets code points past U+10FFFF through */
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
    for (; !valid && decoder->is_latin1; valid = convert(decoder->converter, &in, &left, out)) {
        buffer_append(out, (const char[]){'\xc2', *in++}, 2); /* one of the five bytes that Windows leaves unused */
        left--;
    }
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
