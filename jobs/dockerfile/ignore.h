/* The rules of a .dockerignore. A pattern is matched from the top of the context, and covers all below what it matches.
 * `**` stands for any number of folders. The last pattern that matches decides, and one that starts with ! takes a
 * file back in. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* Adds each pattern to `rules`. `label` names the file in errors. */
MUST_CHECK bool ignore_read(const char *label, const char *text, size_t size, struct strings *rules, struct error *err);
/* `path` is plain, and relative to the context. */
bool ignore_excludes(const struct strings *rules, const char *path);
/* Whether a ! rule could take back anything below an excluded folder. */
bool ignore_may_include_below(const struct strings *rules, const char *folder);
