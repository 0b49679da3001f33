/* What this machine lacks for features that no probe job uses. */
#pragma once

#include "batch/doctor/checks.h"
#include "jobs/policy/config.h"

/* Adds a warning for each program that is missing, each policy that does not load, and each credential or folder that
 * config.yaml or a policy names and that cannot be had. It reads no credential. */
void host_examine(const struct config *config, struct checks *found);
