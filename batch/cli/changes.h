/* Tells the user which files were changed or left out after submission, such as gathered inputs and artifacts. */
#pragma once

#include "batch/client/results.h"
#include "jobs/result/findings.h"

/* notice_changes for these jobs' stored findings, without the sources in `told`, which may be NULL. */
MUST_CHECK bool changes_notice(const struct caller *caller, const struct ids *ids, const struct findings *told,
                               struct error *err);
