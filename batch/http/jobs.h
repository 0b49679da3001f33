/* What the routes of jobs share with those of schedules. */
#pragma once

#include "batch/http/call.h"

/* Reads ?wait. It comes before anything is changed, so that a mistake in it changes nothing. */
MUST_CHECK bool http_read_wait(const struct http_call *call, int64_t *wait_ms, struct error *err);
/* Waits until the jobs have ended, for at most `wait_ms`, and answers {"jobs": [ROW...]}. */
MUST_CHECK bool http_reply_when_ended(struct http_call *call, const struct ids *ids, int64_t wait_ms,
                                      struct error *err);
