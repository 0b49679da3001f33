#include "jobs/result/picture.h"

#include <string.h>

#include "jobs/base/memory.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Both read zeros past the end. */
static int64_t big_endian(struct bytes file, size_t at, size_t count)
{
    int64_t value = 0;
    for (size_t i = at; i < at + count; i++)
        value = value << 8 | (i < file.size ? file.data[i] : 0);
    return value;
}

static int64_t little_endian(struct bytes file, size_t at, size_t count)
{
    return __builtin_bswap32((uint32_t)(big_endian(file, at, count) << 8 * (4 - count)));
}

static int64_t png_side(struct bytes file)
{
    bool has_header = file.size >= 16 && memcmp(file.data + 12, "IHDR", 4) == 0;
    return has_header ? max64(big_endian(file, 16, 4), big_endian(file, 20, 4)) : 0;
}

static int64_t gif_side(struct bytes file)
{
    return max64(little_endian(file, 6, 2), little_endian(file, 8, 2));
}

/* The size is in the first segment that starts a frame. */
static int64_t jpeg_side(struct bytes file)
{
    for (size_t at = 2; big_endian(file, at, 1) == 0xff;) {
        int64_t marker = big_endian(file, at + 1, 1);
        if (marker >= 0xc0 && marker <= 0xcf && marker != 0xc4 && marker != 0xc8 && marker != 0xcc)
            return max64(big_endian(file, at + 5, 2), big_endian(file, at + 7, 2));
        at += marker == 0xff ? 1 : 2 + (size_t)big_endian(file, at + 2, 2);
    }
    return 0;
}

/* Extended, lossless and lossy files each state it in their own way. */
static int64_t webp_side(struct bytes file)
{
    if (file.data[15] == 'X')
        return 1 + max64(little_endian(file, 24, 3), little_endian(file, 27, 3));
    if (file.data[15] == 'L')
        return 1 + max64(little_endian(file, 21, 4) & 0x3fff, little_endian(file, 21, 4) >> 14 & 0x3fff);
    return max64(little_endian(file, 26, 2) & 0x3fff, little_endian(file, 28, 2) & 0x3fff);
}

static const struct format {
    size_t offset;
    const char *magic;
    const char *type;
    int64_t (*longest_side)(struct bytes file);
} formats[] = {
    {0, "\x89PNG\r\n\x1a\n", "image/png", png_side},
    {0, "\xff\xd8\xff", "image/jpeg", jpeg_side},
    {0, "GIF87a", "image/gif", gif_side},
    {0, "GIF89a", "image/gif", gif_side},
    {8, "WEBPVP8", "image/webp", webp_side},
};

static const struct format *format_of(const char *data, size_t size)
{
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++) {
        size_t length = strlen(format->magic);
        if (size > format->offset + length && memcmp(data + format->offset, format->magic, length) == 0)
            return format;
    }
    return NULL;
}

const char *picture_type(const char *data, size_t size)
{
    const struct format *format = format_of(data, size);
    return format ? format->type : NULL;
}

bool picture_is_oversized(const char *data, size_t size)
{
    const struct format *format = format_of(data, size);
    return format && format->longest_side((struct bytes){(const uint8_t *)data, size}) > PICTURE_PIXELS_MAX;
}
