/* The package managers that install_package can offer. */
#pragma once

#include "jobs/policy/policy.h"

/* An object with a member for each manager whose index the policy lets a job reach: {"command": [...], "hosts": [...]}.
 * Without "hosts", the command under "locate" prints them.
 * `indexes` maps a manager to the operator's own index, which is an ERROR_INVALID if it cannot be reached. */
json_t *installers_allowed(const struct policy *policy, const json_t *indexes, struct error *err);
