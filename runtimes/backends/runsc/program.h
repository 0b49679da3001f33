/* Where runsc is. */
#pragma once

#include "jobs/base/error.h"

/* The path that SANDBATCH_RUNSC names, or else the usual one. The caller frees it. */
char *runsc_find(struct error *err);
