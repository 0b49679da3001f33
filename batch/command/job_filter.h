/* The flags that choose jobs, as ls, stats, report and retry take them. */
#pragma once

#include "batch/command/command.h"

/* clang-format off */
#define JOB_FILTER_FLAGS                                                                         \
    {"status", 's', "STATUS", "only jobs with this status; several may be given, with commas"},  \
    {"name", 0, "NAME", "only jobs with this name, which may hold * and ?"},                     \
    {"label", 'l', "KEY[=VALUE]", "only jobs with this label; may be repeated"},                 \
    {"scope", 0, "NAME", "only jobs in this scope"},                                             \
    {"schedule", 0, "NAME", "only jobs that this schedule fired"},                               \
    {"run", 0, "ID", "only the jobs of this run; `last` is the newest run"},                     \
    {"latest", 0, NULL, "only jobs that no retry has replaced"},                                 \
    {"since", 0, "TIME", "only jobs submitted since a UTC time, or this long ago (90m, 7d)"},    \
    {"until", 0, "TIME", "only jobs submitted before this time"}
/* clang-format on */

bool job_filter_given(const struct invocation *call);
/* The filter borrows from the invocation, and from `labels`, which this fills. */
MUST_CHECK bool job_filter_read(const struct invocation *call, struct job_filter *filter, struct strings *labels,
                                struct error *err);
