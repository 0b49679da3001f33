/* Reads the tokens of one call to a model's API, by the table in usage.json, and estimates those that it hides. */
#pragma once

#include "runtimes/gateway/services/outline.h"

/* Set up by usage_start, and not to be moved afterwards. */
struct usage {
    char *model;           /* the reply's, or else the request's; or NULL */
    int64_t input_tokens;  /* as stated, or -1 */
    int64_t output_tokens; /* likewise */

    struct outline request, reply;
    json_t *asked; /* the request's outline */
    int64_t events;
    bool asked_for_usage; /* by us, so the job does not expect the chunk that states it */
    bool only_usage;      /* the last object was that chunk */
    struct buffer line;   /* which waits for its end */
};

void usage_start(struct usage *usage);
void usage_cleanup(struct usage *usage);

void usage_read_request(struct usage *usage, const char *data, size_t size);
/* Once the whole `body` is read: rewrites a request for a stream that would not state its usage, and says if it did. */
bool usage_ask(struct usage *usage, const char *path, struct buffer *body);
/* Appends what the job is to get to `out`. */
void usage_read_reply(struct usage *usage, const char *data, size_t size, bool at_end, struct buffer *out);

/* Input and output together, with a generous estimate for whichever the reply has not stated so far. */
int64_t usage_estimate(const struct usage *usage);
