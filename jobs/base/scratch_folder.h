/* A temporary folder that is not left behind for good if its process dies: the next process removes it. */
#pragma once

#include "jobs/base/error.h"

/* Makes a folder in `tmp_folder` whose name starts with `prefix`, and removes abandoned folders with that prefix. The
 * new folder counts as in use until *lock_fd is closed. The caller removes the folder and frees the returned path. */
char *scratch_folder_make(const char *tmp_folder, const char *prefix, int *lock_fd, struct error *err);
