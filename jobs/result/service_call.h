/* One call of a job to a service: seen by the gateway, carried by runtimes/attempt/call_message.h, and counted against
 * its budgets and recorded by store/. */
#pragma once

#include "jobs/base/buffer.h"

/* What is said of a call. */
enum call_news {
    /* By the gateway. */
    CALL_BEGINS,  /* it has no budget, so nothing is waited for */
    CALL_ASKS,    /* may it begin? */
    CALL_RECALLS, /* in a replay: what was the answer? */
    CALL_ENDS,
    /* In answer. */
    CALL_GOES,     /* it is counted, durably */
    CALL_WAITS,    /* the calls under way decide whether the budget in `problem` is used up: ask again */
    CALL_REFUSED,  /* by the budget that `problem` names */
    CALL_RECORDED, /* as it went then */
    CALL_UNKNOWN,  /* the record has no answer, and `problem` says why */
};

struct call_facts {
    enum call_news news;
    int status;         /* what the job was answered with, or 0 */
    int64_t sequence;   /* from 1 in each attempt */
    int64_t started_ms; /* since the epoch */
    int64_t duration_ms;
    int64_t input_tokens;        /* as the reply states them, or -1 */
    int64_t output_tokens;       /* likewise */
    int64_t cached_input_tokens; /* these two are parts of input_tokens, and are stated if that is */
    int64_t cache_write_tokens;
    int64_t charged_tokens;  /* what budgets count: an estimate, until the reply has stated its usage */
    int64_t charged_nanousd; /* what those cost, if is_priced; else 0 */
    int64_t rival_sequence;  /* in a replay's answer: a recorded call that matched about as well, or 0 */
    bool is_priced;
    bool lacks_price; /* it used tokens, and the service has prices, but none for its model */
    bool estimated;   /* a whole, successful reply did not state its usage, so an estimate stands */
    bool recorded;    /* the service has `record: true` */
    bool request_truncated;
    bool response_truncated;
    bool redacted; /* a guardrail changed the recorded response */
};

/* Starts as {0}. No member holds a credential. */
struct service_call {
    struct call_facts facts;
    struct buffer service;
    struct buffer method;
    struct buffer path; /* below the service's URL, without its query */
    struct buffer model;
    struct buffer problem; /* why there was no whole answer */
    struct buffer work_id; /* of the run or batch whose usage so far the reply states; the store charges the increase */
    /* These only where it is recorded. */
    struct buffer digest; /* of the whole request, by which a replay knows it again */
    struct buffer request;
    struct buffer head; /* the response's status line and headers, but for those of its framing */
    struct buffer response;
};

/* Its buffers by number, or NULL past the last. */
struct buffer *service_call_text(struct service_call *call, size_t index);
void service_call_cleanup(struct service_call *call);
