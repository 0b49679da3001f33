/* How far apart two requests are, and where they differ. Pure functions, of values that replay_ignore_apply gave. */
#pragma once

#include "jobs/base/json.h"

/* A hash for each word of a request, together with the word before it and its JSON path. Sorted. */
struct request_words {
    uint32_t *hashes;
    size_t count;
};

struct request_words request_words_of(const json_t *request);
void request_words_cleanup(struct request_words *words);
/* How many words only one of the two has. */
size_t request_distance(const struct request_words *a, const struct request_words *b);

/* Appends the first place at which they differ, with what each has there; or nothing. It quotes the job's bytes. */
void request_describe_difference(const json_t *old, const json_t *new, struct buffer *out);
