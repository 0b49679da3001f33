/* The checks: a probe job for each, and what its result means. */
#pragma once

#include "batch/doctor/scratch_home.h"
#include "batch/doctor/survey.h"

/* Charts every check of one subject, or only "start" if no job runs there, which *started tells. A wall that is down is
 * a row; false means that doctor itself could not go on. */
MUST_CHECK bool examine(struct scratch_home *scratch, const struct subject *subject, struct checks *found,
                        bool *started, struct error *err);
