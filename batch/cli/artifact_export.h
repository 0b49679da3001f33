/* Hands a job's artifacts to the user. Nothing is written outside the folder, or through a link in it. */
#pragma once

#include "batch/command/command.h"

/* With a `folder`, writes there the artifact or the folder of artifacts called `wanted`, or all for NULL. Without
 * one, writes `wanted` to stdout, or the only artifact for NULL. Attempt 0 is the latest. */
MUST_CHECK bool artifact_export(const struct caller *caller, int64_t id, int64_t attempt, const char *wanted,
                                const char *folder, struct error *err);
/* Writes the artifacts of a run's latest jobs to FOLDER/NAME/, or for a matrix to FOLDER/NAME/AXIS=VALUE/. */
MUST_CHECK bool artifact_export_run(const struct caller *caller, int64_t run_id, const char *folder, struct error *err);
