/* What we ask of systemd about cgroups, through its own programs. None of it needs anything in the environment. */
#pragma once

#include "jobs/base/error.h"

bool systemd_is_running(void);
/* Whether a cgroup's folder is named as a unit's is. */
bool systemd_is_unit(const char *folder);
/* Whether that unit has Delegate=yes. */
bool systemd_delegates(const char *folder);
/* Has this process moved into a new delegated scope: the system's for root, and else the user's own manager's. Gives
 * its folder, which the caller frees. */
char *systemd_enter_scope(struct error *err);
