/* Figures about the whole store, at a cost that does not grow with its jobs. */
#pragma once

#include "store/connection/rows.h"
#include "store/connection/store.h"

/* A row for each sample, all from one moment, with those of a family together. Its cells are the family, what a
 * histogram adds to that name, the labels as a JSON object, and the value. A schedule is overdue after `overdue_ms`. */
MUST_CHECK bool store_metrics(struct store *store, int64_t overdue_ms, row_fn *take, void *context, struct error *err);
