/* A job's trace as people read it: the tree of its programs, each with the files that it wrote, its connections and
 * what it was refused, and between them the calls to services. `show --trace`, the page and the report all show this.
 */
#pragma once

#include "jobs/base/json.h"
#include "store/connection/store.h"

/* {"attempt", "total", "entries"} for the latest attempt with a trace, JSON's null if there is none, and NULL on
 * failure. docs/tracing.md describes an entry; its text is inert. Only the first `max_entries` are given, and their
 * text is cut short; with 0, all is whole. */
json_t *store_trace_outline(struct store *store, int64_t id, size_t max_entries, struct error *err);
