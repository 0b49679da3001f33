/* Private to store/: the SQL aggregate nearest_rank(integer, percent), which skips NULLs and is NULL for no values.
 * A window function would give the same result, but is slower: it sorts whole rows, once for each percentile. */
#pragma once

#include "store/connection/db.h"

MUST_CHECK bool percentile_register(sqlite3 *db, struct error *err);
