/* GET /metrics, in Prometheus's text format. */
#pragma once

#include "batch/http/call.h"

http_handler_fn http_metrics;
/* Appends that text. */
MUST_CHECK bool metrics_write(struct store *store, struct buffer *out, struct error *err);
