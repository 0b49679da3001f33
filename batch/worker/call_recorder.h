/* The host's end of an attempt's service calls. A thread of its own takes the gateway's news through the guardrails to
 * the store, and brings back the answers, so a busy database delays calls and never the relay's time limit. */
#pragma once

#include "batch/worker/internal.h"

struct call_recorder;

/* Sets attempt->calls_fd. */
MUST_CHECK struct call_recorder *call_recorder_start(struct slot *slot, struct attempt *attempt, struct error *err);
/* Once the gateway has ended: waits until all is recorded, adds the guardrails' findings, and frees it. Takes NULL. */
void call_recorder_finish(struct call_recorder *recorder, struct findings *findings);
