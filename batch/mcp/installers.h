/* The package managers that install_package can offer. */
#pragma once

#include "jobs/policy/policy.h"

/* An object with a member for each manager whose index the policy lets a job reach: {"call": "...", "hosts": [...]}.
 * Without "hosts", the command under "locate" prints them.
 * `indexes` has the operator's own, as install.h takes them; one that cannot be reached is an ERROR_INVALID. */
json_t *installers_allowed(const struct policy *policy, const json_t *indexes, struct error *err);
