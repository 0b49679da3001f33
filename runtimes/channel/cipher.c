#include "runtimes/channel/cipher.h"

#include <nettle/base16.h>
#include <nettle/chacha.h>
#include <nettle/memxor.h>
#include <string.h>

struct chacha_stream {
    struct cipher cipher;
    struct chacha_ctx context;
    /* nettle works in whole blocks, and a stream is cut anywhere. */
    uint8_t pad[16 * CHACHA_BLOCK_SIZE];
    size_t pad_left;
};

static void apply(struct cipher *cipher, char *data, size_t size)
{
    struct chacha_stream *stream = (struct chacha_stream *)cipher;
    while (size) {
        if (!stream->pad_left) {
            memset(stream->pad, 0, sizeof(stream->pad));
            chacha_crypt(&stream->context, sizeof(stream->pad), stream->pad, stream->pad);
            stream->pad_left = sizeof(stream->pad);
        }
        size_t piece = size < stream->pad_left ? size : stream->pad_left;
        memxor(data, stream->pad + sizeof(stream->pad) - stream->pad_left, piece);
        stream->pad_left -= piece;
        data += piece;
        size -= piece;
    }
}

struct cipher *cipher_new(const char *key)
{
    static const uint8_t nonce[CHACHA_NONCE_SIZE];
    uint8_t bytes[CHACHA_KEY_SIZE];
    size_t size = 0;
    struct base16_decode_ctx decoder;
    base16_decode_init(&decoder);
    if (!key || strlen(key) != CIPHER_KEY_DIGITS ||
        !base16_decode_update(&decoder, &size, bytes, CIPHER_KEY_DIGITS, key) || size != sizeof(bytes))
        return NULL;

    struct chacha_stream *stream = xcalloc(1, sizeof(*stream));
    stream->cipher.apply = apply;
    chacha_set_key(&stream->context, bytes);
    chacha_set_nonce(&stream->context, nonce);
    return &stream->cipher;
}
