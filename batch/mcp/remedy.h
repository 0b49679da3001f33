/* Turns a job that is held, or did not succeed, into an error that says what a model can change. */
#pragma once

#include "batch/mcp/call.h"

/* `record` is the job's row of results. For any other job, it only notes a refused host. */
MUST_CHECK bool remedy_add(struct call *call, const struct job_state *job, const json_t *record, struct error *err);
