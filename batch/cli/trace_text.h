/* Prints what `show --trace` shows. */
#pragma once

#include "jobs/base/json.h"

/* `job` is a record with JOB_DETAILS. Unless `whole`, each entry is cut to one short line. */
void trace_print(const json_t *job, bool whole);
