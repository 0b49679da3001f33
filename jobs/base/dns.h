/* As much of DNS (RFC 1035) as it takes to answer one question about one name. Needs only libc, for the guest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DNS_MESSAGE_BYTES = 512 };

struct dns_question {
    char name[256]; /* letters as they were sent, with no final dot */
    bool wants_ipv4;
    size_t end; /* in its message */
};

/* False unless the message is a plain query with one question. */
bool dns_read_question(const uint8_t *message, size_t size, struct dns_question *out);
/* Turns that query into its answer, and gives the size. An `address`, in host order, of 0 says "no such name". */
size_t dns_answer(uint8_t message[static DNS_MESSAGE_BYTES], const struct dns_question *question, uint32_t address);
