/* The flags that choose runs. */
#pragma once

#include "batch/command/command.h"

/* clang-format off */
#define RUN_FILTER_FLAGS                                                        \
    {"status", 's', "STATUS", "only runs with this status"},                    \
    {"label", 'l', "KEY[=VALUE]", "only runs with this label; may be repeated"}, \
    {"scope", 0, "NAME", "only runs in this scope"},                            \
    {"schedule", 0, "NAME", "only the firings of this schedule"},               \
    {"since", 0, "TIME", "only runs submitted since a UTC time, or this long ago (90m, 7d)"}
/* clang-format on */

/* The filter borrows from the invocation, and from `labels`, which this fills. */
MUST_CHECK bool run_filter_read(const struct invocation *call, struct run_filter *filter, struct strings *labels,
                                struct error *err);
