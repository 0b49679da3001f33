/* The checks: a probe job for each, and what its result means. */
#pragma once

#include "batch/doctor/scratch_home.h"
#include "batch/doctor/survey.h"

/* Adds a row to `found` for each check of one runtime. If no job starts there, it adds only "start" and clears
 * *started. A failed check is a row; false means that doctor itself could not go on. */
MUST_CHECK bool examine(struct scratch_home *scratch, const struct subject *subject, struct checks *found,
                        bool *started, struct error *err);
