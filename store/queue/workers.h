/* The rows of the view `workers`. They are only shown to people: recovery goes by a worker's lock, not by these. */
#pragma once

#include "jobs/base/clock.h"
#include "store/connection/store.h"

#define WORKER_HEARTBEAT_MS MINUTE_MS

/* Adds the worker, or says that it is still there. A new one makes failed deliveries due at once, since someone who
 * has made room in a folder expects `work --drain` to fill it. */
MUST_CHECK bool store_worker_seen(struct store *store, const char *name, int64_t slots, bool drain, struct error *err);
/* Removes the worker's row. store_release_owner does that for a dead worker. */
MUST_CHECK bool store_worker_ended(struct store *store, const char *name, struct error *err);
