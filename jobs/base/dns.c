#include "jobs/base/dns.h"

#include <endian.h>
#include <string.h>

enum { HEADER_BYTES = 12, LABEL_MAX_BYTES = 63, NO_SUCH_NAME = 3 };
enum { FLAG_ANSWER = 0x80, OPCODE_MASK = 0x78, FLAG_AUTHORITATIVE = 4, FLAG_RECURSE = 1, FLAG_RECURSES = 0x80 };

bool dns_read_question(const uint8_t *message, size_t size, struct dns_question *out)
{
    if (size <= HEADER_BYTES || message[2] & (FLAG_ANSWER | OPCODE_MASK) || message[4] != 0 || message[5] != 1)
        return false;
    size_t at = HEADER_BYTES, used = 0;
    for (size_t length; (length = message[at++]); at += length) {
        if (length > LABEL_MAX_BYTES || at + length >= size || used + length + 1 >= sizeof(out->name) ||
            memchr(message + at, '.', length) || memchr(message + at, '\0', length))
            return false;
        memcpy(out->name + used, message + at, length);
        used += length;
        out->name[used++] = '.';
    }
    if (at + 4 > size)
        return false;
    out->name[used ? used - 1 : 0] = '\0';
    out->wants_ipv4 = memcmp(message + at, "\0\1\0\1", 4) == 0; /* type A, class IN */
    out->end = at + 4;
    return true;
}

size_t dns_answer(uint8_t message[static DNS_MESSAGE_BYTES], const struct dns_question *question, uint32_t address)
{
    /* The question's name, type A, class IN, a minute to live, four bytes. */
    static const uint8_t record[] = {0xc0, HEADER_BYTES, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4};
    bool has_record = address && question->wants_ipv4;
    message[2] = FLAG_ANSWER | FLAG_AUTHORITATIVE | (message[2] & FLAG_RECURSE);
    message[3] = FLAG_RECURSES | (address ? 0 : NO_SUCH_NAME);
    memset(message + 6, 0, 6);
    message[7] = has_record;
    if (!has_record)
        return question->end;
    uint32_t bytes = htobe32(address);
    memcpy(message + question->end, record, sizeof(record));
    memcpy(message + question->end + sizeof(record), &bytes, sizeof(bytes));
    return question->end + sizeof(record) + sizeof(bytes);
}
