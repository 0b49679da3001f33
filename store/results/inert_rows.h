/* Private to store/: rows as JSON for a page, with every string inert. */
#pragma once

#include "store/connection/db.h"
#include "store/connection/rows.h"

/* The caller owns the result. */
json_t *inert_datum(const struct datum *cell);
/* Appends an object to the array that is its context. */
row_fn inert_row_add;
/* The same for each row of a statement. */
MUST_CHECK bool inert_rows_add(struct store *store, enum statement statement, const struct arg *args, json_t *array,
                               struct error *err);
/* A new array, which `object` owns. */
json_t *array_member(json_t *object, const char *key);
