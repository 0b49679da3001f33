/* Private to store/: tells a store that is yet to be made from one whose database was lost or cut short. SQLite would
 * take the second for the first and drop its WAL, and gc would then remove every blob. */
#pragma once

#include "jobs/base/error.h"

/* Call it before SQLite sees the file. Where a database is yet to be made, *lock_fd becomes a lock to hold until it
 * is, so that nobody else takes it for one that was cut. */
MUST_CHECK bool loss_check(const char *home, int *lock_fd, struct error *err);
/* For a database that has no tables: fails if there are blobs that it should know. */
MUST_CHECK bool loss_check_blobs(const char *home, struct error *err);
