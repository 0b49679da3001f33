/* The durable side of the gateway's ledger: budgets and transcripts. */
#pragma once

#include "store/queue/replay.h"

/* What one attempt has read from the store and keeps up to date itself, so that a call takes no longer for the calls
 * before it. Only that attempt writes these rows. Starts as {0}. */
struct call_cache {
    json_t *spent;         /* by service: a list by enum budget_unit, over all of the job's attempts */
    struct replay *replay; /* owned; the caller makes it if the job is a replay */
    int64_t refusals;
};

void call_cache_cleanup(struct call_cache *cache);

/* Records what the gateway says of the claimed attempt's calls, in one transaction. If one of them is a question, as
 * at most one is, `answer` is filled in. After a failure nothing has changed, and it may be called again. */
MUST_CHECK bool store_record_calls(struct store *store, const struct claim *claim, struct call_cache *cache,
                                   const struct service_call *calls, size_t count, struct service_call *answer,
                                   struct error *err);
