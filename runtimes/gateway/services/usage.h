/* Reads the tokens of one call to a model's API, by the table in usage.json, and estimates those that it hides. */
#pragma once

#include "jobs/policy/prices.h"
#include "runtimes/gateway/services/outline.h"

/* TOKENS_CACHED_INPUT and TOKENS_CACHE_WRITE are parts of TOKENS_INPUT. */
enum token_kind { TOKENS_INPUT, TOKENS_OUTPUT, TOKENS_TOTAL, TOKENS_CACHED_INPUT, TOKENS_CACHE_WRITE, TOKEN_KINDS };

/* How a reply's JSON objects arrive. */
enum reply_framing {
    REPLY_TEXT,      /* one body, JSON Lines or server-sent events */
    REPLY_AWS_EVENTS /* Bedrock's binary application/vnd.amazon.eventstream */
};

/* Set up by usage_start, and not to be moved afterwards. */
struct usage {
    char *model;           /* the reply's, or else the request's; or NULL */
    int64_t input_tokens;  /* as stated, or -1 */
    int64_t output_tokens; /* likewise */
    bool is_free;          /* the call runs no model, whatever its reply states */
    char *answering_model; /* the reply's, or NULL */
    char *path_model;      /* the one that the path names, or NULL */
    bool path_decides;     /* the API runs that one, whatever the body says */
    bool is_polled;        /* the reply is about a run or a batch, whose usage other replies repeat */
    char *polled_id;       /* the id of that run or batch, once the reply has stated its usage; or NULL */
    enum reply_framing framing;

    int64_t stated[TOKEN_KINDS]; /* the largest of each so far */
    bool states_output;
    bool states_only_so_far; /* its counts are final only if the reply ends properly */
    bool reply_ended;
    const json_t *own_format;
    struct outline request, reply;
    json_t *asked; /* the request's outline */
    int64_t events;
    bool asked_for_usage;     /* by us, so the job does not expect the chunk that states it */
    bool only_usage;          /* the last object was that chunk */
    struct buffer unfinished; /* a line or an AWS event that waits for its end */
};

/* `path` is the API's, without the query. `own_format` is the service's `usage` in the policy, or NULL. */
void usage_start(struct usage *usage, const char *method, const char *path, const json_t *own_format);
void usage_cleanup(struct usage *usage);

void usage_read_request(struct usage *usage, const char *data, size_t size);
/* Once the whole `body` is read. If it asks for a stream that would not state its usage, writes a request that asks for
 * the usage too to `out`, and returns true. */
bool usage_ask(struct usage *usage, const char *path, const struct buffer *body, struct buffer *out);
/* Appends what the job is to get to `out`. `at_end` is set only when the reply is complete. */
void usage_read_reply(struct usage *usage, const char *data, size_t size, bool at_end, struct buffer *out);

/* What the reply has stated so far. */
struct token_counts usage_stated(const struct usage *usage);
/* The same, with a generous estimate for the input or the output if that is not stated. */
struct token_counts usage_estimate(const struct usage *usage);
