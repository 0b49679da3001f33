/* How other processes find a worker and its output. */
#pragma once

#include "runtimes/attempt/attempt.h"

/* Says that a worker takes any job, until the descriptor is closed or the process ends. -1 on failure. */
int presence_announce(const char *home, struct error *err);
bool presence_found(const char *home);

/* Where a running attempt has that file. The caller frees the path. */
char *presence_live_path(const char *home, const char *owner, int64_t job_id, int64_t attempt, enum live_file file);
