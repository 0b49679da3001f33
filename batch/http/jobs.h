/* What the routes of jobs share with those of schedules. */
#pragma once

#include "batch/http/call.h"

/* Reads ?wait. It comes before anything is changed, so that a mistake in it changes nothing. */
MUST_CHECK bool http_read_wait(const struct http_call *call, int64_t *wait_ms, struct error *err);
/* Returns when the jobs have ended, or after that long. */
MUST_CHECK bool http_await(struct http_call *call, const struct ids *ids, int64_t wait_ms, struct error *err);
/* Waits as http_await does, and answers {"jobs": [ROW...]}. */
MUST_CHECK bool http_reply_when_ended(struct http_call *call, const struct ids *ids, int64_t wait_ms,
                                      struct error *err);
