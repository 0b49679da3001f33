/* One piece of slow work, on a thread of its own. */
#pragma once

#include "jobs/base/error.h"

struct background;
typedef bool background_fn(void *context, struct error *err);

/* When the work ends it writes to the eventfd `done_fd`, unless that is -1. */
MUST_CHECK struct background *background_start(background_fn *work, void *context, int done_fd, struct error *err);
bool background_done(const struct background *background);
/* Waits for the work, frees it, and gives its result. */
MUST_CHECK bool background_join(struct background *background, struct error *err);
/* The same, for a result that nobody needs. It takes NULL. */
void background_wait(struct background *background);
/* Frees it without waiting. `release` gets the context once the work has ended, if the process lasts that long. */
void background_abandon(struct background *background, void (*release)(void *context));
