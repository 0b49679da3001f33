/* As much of DNS (RFC 1035) as it takes to answer one question about one name. Needs only libc, for the guest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DNS_MESSAGE_BYTES = 512 };

struct dns_question {
    char name[256]; /* in the case that was sent, with no final dot */
    bool wants_ipv4;
    size_t end; /* the offset in the message just after the question */
};

/* False unless the message is a plain query with one question. */
bool dns_read_question(const uint8_t *message, size_t size, struct dns_question *out);
/* Rewrites the query in `message` as its answer, and returns the answer's size. `address` is an IPv4 address in host
 * byte order, or 0 for "no such name". */
size_t dns_answer(uint8_t message[static DNS_MESSAGE_BYTES], const struct dns_question *question, uint32_t address);
