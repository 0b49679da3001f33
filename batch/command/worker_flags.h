/* What `work` and `serve` share: the flags of a lasting worker, and what a signal does to it. */
#pragma once

#include "batch/command/command.h"

/* clang-format off */
#define WORKER_FLAGS                                                                                               \
    {"jobs", 'j', "N", "jobs at once (default: the number of CPUs)"},                                              \
    {"memory", 0, "SIZE", "the largest sum of running jobs' memory limits (default: 90% of the machine's)"}, \
    {"cpus", 0, "N", "the largest sum of their CPU limits (default: the CPUs, or -j if that is more)"},            \
    {"warm", 0, "N", "keep N sandboxes ready for each recently used profile (an image, a policy and limits)"},     \
    {"warm-memory", 0, "SIZE", "the memory that all waiting sandboxes may use (default: a quarter of --memory)"},      \
    {"warm-idle", 0, "DURATION", "retire a profile's sandboxes after this long without a job (default: 10m)"}
/* clang-format on */

MUST_CHECK bool worker_flags_read(const struct invocation *call, struct worker_options *options, struct error *err);
/* The first signal lets the running jobs finish, and a later one interrupts them. Each prints a notice. */
void worker_stop_on_signal(struct worker *worker, bool first);
