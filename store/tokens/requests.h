/* Makes a token's request happen once, although it may be sent again when its answer was lost. */
#pragma once

#include "jobs/base/buffer.h"
#include "store/connection/store.h"

typedef bool request_fn(void *context, struct buffer *answer, struct error *err);

/* Calls `act`, and keeps its answer under the key, in one transaction. For an hour after that, the same key only gives
 * that answer again. A failure is not kept, since it changed nothing. `answer` starts empty. */
MUST_CHECK bool store_once(struct store *store, int64_t token_id, const char *key, request_fn *act, void *context,
                           struct buffer *answer, struct error *err);
