/* Any two outputs, split at the first 0xff: each matches itself, a looser mode accepts what a stricter one does, and a
 * difference is described in a short line of text. */
#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "jobs/result/compare.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *split = memchr(data, 0xff, size);
    const size_t first_size = split ? (size_t)(split - data) : size;
    OWNED(buffer) struct buffer expected = {0};
    OWNED(buffer) struct buffer printed = {0};
    buffer_append(&expected, data, first_size);
    if (split)
        buffer_append(&printed, split + 1, size - first_size - 1);
    static const enum compare_mode stricter_first[] = {COMPARE_EXACT, COMPARE_LINES, COMPARE_TOKENS};
    bool matched = false;
    for (size_t i = 0; i < COUNT_OF(stricter_first); i++) {
        const struct comparison how = {stricter_first[i], 1e-6, true};
        OWNED_MEMORY char *difference = output_difference(&how, &expected, &printed);
        if (output_difference(&how, &printed, &printed))
            abort();
        if (difference && (matched || strlen(difference) > 1000 || !text_is_valid(difference, strlen(difference))))
            abort();
        matched = !difference;
    }
    return 0;
}
