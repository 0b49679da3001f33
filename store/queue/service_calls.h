/* The durable side of the gateway's ledger: budgets, transcripts and replay. */
#pragma once

#include "jobs/result/service_call.h"
#include "store/queue/queue.h"

/* What one attempt has read from the store and keeps up to date itself, so that a call takes no longer for the calls
 * before it. Only that attempt writes these rows. Starts as {0}. */
struct call_cache {
    json_t *spent;   /* by service: a list by enum budget_unit, over all of the job's attempts */
    json_t *answers; /* in a replay, by a key of replay_keys: the recorded calls' sequences, the earliest last */
    json_t *used;    /* the set of sequences that have been given as answers */
    int64_t refusals;
};

void call_cache_cleanup(struct call_cache *cache);

/* Records what the gateway says of the claimed attempt's calls, in one transaction. If one of them is a question, as
 * at most one is, `answer` is filled in. After a failure nothing has changed, and it may be called again. */
MUST_CHECK bool store_record_calls(struct store *store, const struct claim *claim, struct call_cache *cache,
                                   const struct service_call *calls, size_t count, struct service_call *answer,
                                   struct error *err);

/* An ERROR_INVALID unless every call of the job's last attempt can be answered from its transcript. */
MUST_CHECK bool store_check_replayable(struct store *store, int64_t id, struct error *err);
/* Appends where a finished replay first departs from the record, in words that hold a job's bytes; or nothing. */
MUST_CHECK bool store_replay_departure(struct store *store, int64_t id, struct buffer *out, struct error *err);
