/* All that is decided about a request before its handler runs. */
#pragma once

#include "batch/http/routes.h"

/* From the headers alone: finds the route, identifies the caller, and checks its right, the request's origin, the job's
 * id and the query. `arguments` is the query's name, value, name, value..., and must outlive the call. NULL once it has
 * replied with a refusal. */
const struct route *router_admit(struct http_call *call, const struct strings *arguments);
/* Fails with CODE_TOO_LARGE. */
MUST_CHECK bool router_check_size(const struct route *route, uint64_t body_bytes, struct error *err);
/* Runs the handler, once the body is there. The call has a reply afterwards. */
void router_answer(struct http_call *call, const struct route *route);
