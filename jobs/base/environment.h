/* Lists of NAME=value. Needs only libc, so the guest uses it too. */
#pragma once

#include "jobs/base/buffer.h"

/* Sets a variable, in place of any that has the same name. A NAME with no = unsets it. */
void environment_set(struct strings *env, const char *assignment);
void environment_merge(struct strings *env, const struct strings *above);
/* Borrowed; NULL when unset. */
const char *environment_get(const struct strings *env, const char *name);

/* Like getenv, but an empty variable counts as unset. */
const char *getenv_nonempty(const char *name);
