/* A temporary folder that is not left behind for good if its process dies: a later process removes it. */
#pragma once

#include "jobs/base/error.h"

/* Sweeps `tmp_folder`, and makes a folder in it. That counts as in use until *lock_fd is closed. The caller removes the
 * folder and frees the returned path. */
char *scratch_folder_make(const char *tmp_folder, int *lock_fd, struct error *err);
/* Removes this user's scratch folders that are not in use, and nothing else. */
void scratch_folders_sweep(const char *tmp_folder);
