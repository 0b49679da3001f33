/* Private to store/: the SQL aggregate nearest_rank(integer, percent), which skips NULLs and is NULL for no values.
 * A window function gives the same, but sorts and keeps whole rows, several times over. */
#pragma once

#include "store/connection/db.h"

MUST_CHECK bool percentile_register(sqlite3 *db, struct error *err);
