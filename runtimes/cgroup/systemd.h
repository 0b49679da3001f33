/* Asks systemd about cgroups, by running its own programs. No environment variable is needed. */
#pragma once

#include "jobs/base/error.h"

bool systemd_is_running(void);
/* Whether the unit with this cgroup folder has Delegate=yes. */
bool systemd_delegates(const char *folder);
/* Moves this process into a new delegated scope, made by the system's manager for root and by the user's for anyone
 * else. Returns the scope's folder, which the caller frees. */
char *systemd_enter_scope(struct error *err);
