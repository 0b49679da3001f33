/* Private to store/: tells a new, empty home folder from one whose database was lost or cut short. SQLite would treat
 * both as new and drop the WAL, and gc would then remove every blob. */
#pragma once

#include "jobs/base/error.h"

/* Call it before SQLite opens the file. In a new home it sets *lock_fd to a lock, which the caller holds until the
 * database is made. Otherwise another process could take the half-made file for a damaged one. */
MUST_CHECK bool loss_check(const char *home, int *lock_fd, struct error *err);
/* For a database that has no tables: fails if the blob folder has files. */
MUST_CHECK bool loss_check_blobs(const char *home, struct error *err);
