/* The files in HOME/run by which other processes learn that `work` or `serve` is running, and read a running job's
 * output. */
#pragma once

#include "runtimes/attempt/attempt.h"

/* Marks this process as a worker that takes any job, until the descriptor is closed. Gives -1 on failure. */
int presence_announce(const char *home, struct error *err);
/* Whether any such worker is running. */
bool presence_found(const char *home);

/* The file that holds a running attempt's stdout, stderr or memory use. The caller frees the path. */
char *presence_live_path(const char *home, const char *owner, int64_t job_id, int64_t attempt, enum live_file file);
