/* Reads a manifest's `schedule`. A schedule covers its whole file, so the file's documents must agree on it. */
#pragma once

#include "jobs/manifest/manifest.h"

/* Collects what one file's documents say about a schedule. Starts as {0}, and borrows the two manifests. */
struct file_schedule {
    struct manifest *scheduled; /* the first manifest with a `schedule`, or NULL */
    struct manifest *keyed;     /* the first manifest with a `key`, or NULL */
};

/* Call it for each resolved manifest. It refuses a schedule that differs from an earlier one. */
MUST_CHECK bool file_schedule_add(struct file_schedule *file, struct manifest *manifest, struct error *err);
/* Call it after the last manifest. It checks the schedule, if there is one, and sets `scheduled->timetable`. */
MUST_CHECK bool file_schedule_finish(const struct file_schedule *file, struct error *err);
