/* Tells a model how a job went. */
#pragma once

#include "batch/mcp/call.h"

/* Fills in the answer: the status, the output and result as far as they fit, the artifacts and their images, and for
 * a job that did not succeed, the error. */
MUST_CHECK bool report_job(struct call *call, const struct job_state *job, struct error *err);
/* Waits for the call's own job, and reports it. */
MUST_CHECK bool report_when_done(struct call *call, int64_t id, struct error *err);
/* Notes what sanitising, guardrails and pinning did to the job. */
MUST_CHECK bool report_findings(struct call *call, int64_t id, struct error *err);
