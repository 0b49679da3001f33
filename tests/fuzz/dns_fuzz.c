/* What a job can send to the guest's name server. */
#include <stdlib.h>
#include <string.h>

#include "jobs/base/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_question question;
    uint8_t message[DNS_MESSAGE_BYTES];
    if (size > sizeof(message) || !dns_read_question(data, size, &question))
        return 0;
    memcpy(message, data, size);
    if (question.end > size || strlen(question.name) > 254 || dns_answer(message, &question, 1) > sizeof(message))
        abort();
    return 0;
}
