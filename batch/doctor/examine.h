/* The checks: a probe job for each, and what its result means. */
#pragma once

#include "batch/doctor/clinic.h"
#include "batch/doctor/survey.h"

/* Charts every check of one subject, or only "start" if no job runs there, which *started tells. A wall that is down is
 * a row; false means that doctor itself could not go on. */
bool examine(struct clinic *clinic, const struct subject *subject, struct chart *chart, bool *started,
             struct error *err);
