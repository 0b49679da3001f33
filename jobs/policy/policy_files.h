/* The files that a policy names. */
#pragma once

#include "jobs/yaml/schema.h"

/* In `settings`, which were read from `node`: replaces the names of the seccomp profile and of rule files with their
 * content, and makes the paths of certificates and credentials absolute. Names are relative to `folder`. */
MUST_CHECK bool policy_files_resolve(json_t *settings, const struct node *node, const char *folder, struct error *err);
