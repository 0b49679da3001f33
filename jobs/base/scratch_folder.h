/* A temporary folder that a later process removes if its maker died. */
#pragma once

#include "jobs/base/error.h"

/* Makes one in `tmp_folder`, and removes the abandoned ones with that prefix. It counts as in use while *lock_fd, which
 * is open on it, stays so. The caller removes the folder, and frees the path. */
char *scratch_folder_make(const char *tmp_folder, const char *prefix, int *lock_fd, struct error *err);
