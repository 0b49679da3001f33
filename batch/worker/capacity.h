/* What this machine can give a worker. */
#pragma once

#include "batch/worker/worker.h"

/* Replaces each zero with its default. */
void capacity_fill_in(struct worker_options *options);
