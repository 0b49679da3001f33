/* POST /v1/query. SQLite cannot interrupt one slow function, or bound one connection's memory, so the SQL runs in a
 * process that can be killed: `sandbatch serve --helper query`. */
#pragma once

#include "batch/http/call.h"

http_handler_fn http_query;
/* That process. It reads {sql, scope, timeout_ms} on stdin, and prints the reply. */
MUST_CHECK bool query_helper_run(struct invocation *call, struct error *err);
