/* Stores the trace of an attempt. */
#pragma once

#include "jobs/result/trace.h"
#include "store/connection/db.h"

/* Within the transaction that ends the attempt. */
MUST_CHECK bool trace_put(struct store *store, int64_t id, int64_t attempt, const struct trace *trace,
                          struct error *err);
