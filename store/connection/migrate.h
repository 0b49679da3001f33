/* Private to store/: brings the schema up to date. */
#pragma once

#include "store/connection/db.h"

/* store_open with any list of migrations. The schema's version is how many of them were applied, all in one
 * transaction. */
struct store *store_open_with(const char *home, const char *const *migrations, size_t count, struct error *err);
