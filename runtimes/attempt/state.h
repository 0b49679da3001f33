/* Reads the tar of the state folder, which follows that of out/ when a job that has a state exits with code 0. */
#pragma once

#include "runtimes/attempt/artifacts.h"

/* Gives the outcome its state, or sets collection->blocked, or sets *excess, which the caller frees, to the limit that
 * it passes. After that the rest is unread, and the sandbox unfit for another job. Otherwise as artifacts_receive. */
MUST_CHECK bool state_receive(struct relay *relay, struct collection *collection, int64_t limit_bytes,
                              struct outcome *outcome, char **excess, struct error *err);
