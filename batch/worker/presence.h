/* How other processes find a worker and its output. */
#pragma once

#include "jobs/base/error.h"

/* Says that a worker takes any job, until the descriptor is closed or the process ends. -1 on failure. */
int presence_announce(const char *home, struct error *err);
bool presence_found(const char *home);

/* The file that holds the head of a running attempt's stdout (0) or stderr (1). The caller frees the path. */
char *presence_live_path(const char *home, const char *owner, int64_t job_id, int64_t attempt, size_t stream);
