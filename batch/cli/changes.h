/* Says which files were changed or left out where the command itself did not pack them. */
#pragma once

#include "jobs/result/findings.h"
#include "store/results/results.h"

/* notice_changes for these jobs' stored findings, without the sources in `told`, which may be NULL. */
MUST_CHECK bool changes_notice(struct store *store, const struct ids *ids, const struct findings *told,
                               struct error *err);
