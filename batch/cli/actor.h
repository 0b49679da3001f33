/* Who is acting on a job, for the record. */
#pragma once

#include "batch/cli/command.h"

/* The user's name, and who is behind sudo. The caller frees it. */
char *actor_name(void);

/* The flag that says why. */
/* clang-format off */
#define WHY_FLAG {"reason", 'm', "TEXT", "why, for the record"}
/* clang-format on */

/* Runs `approve` or `reject`. */
MUST_CHECK bool actor_review(struct invocation *call, bool approved, struct error *err);
