/* The search of cgroup_parent.h on cgroup v2. */
#pragma once

#include "runtimes/cgroup/parent.h"

/* Not to be called again after a success. What it changes in a cgroup that is not ours alone is undone at exit. */
MUST_CHECK bool cgroup_find_unified(struct cgroup_parent *out, struct error *err);
