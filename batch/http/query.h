/* POST /v1/query. */
#pragma once

#include "batch/http/call.h"

http_handler_fn http_query;
/* `sandbatch serve --helper query`: see batch/client/query_process.h. */
MUST_CHECK bool query_helper_run(struct invocation *call, struct error *err);
