/* Two bodies of requests, with a NUL between them, as a replay compares them. */
#include <stdlib.h>
#include <string.h>

#include "jobs/policy/replay_ignore.h"
#include "jobs/result/request_match.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(replay_ignore) struct replay_ignore *ignore = replay_ignore_new(NULL);
    OWNED(buffer) struct buffer first = {0};
    OWNED(buffer) struct buffer second = {0};
    OWNED(buffer) struct buffer difference = {0};
    buffer_append(&first, data, strnlen((const char *)data, size));
    if (first.size < size)
        buffer_append(&second, data + first.size + 1, size - first.size - 1);
    OWNED(json) json_t *old = replay_ignore_apply(ignore, &first);
    OWNED(json) json_t *new = replay_ignore_apply(ignore, &second);
    OWNED(request_words) struct request_words old_words = request_words_of(old);
    OWNED(request_words) struct request_words new_words = request_words_of(new);
    request_describe_difference(old, new, &difference);
    if (json_equal(old, new) != !difference.size ||
        request_distance(&old_words, &new_words) != request_distance(&new_words, &old_words))
        abort();
    return 0;
}
