/* `code: [{repo: PATH}]`: a work tree, packed as git sees it; or one commit of any repository.
 *
 * A spec's `repos` has a record of each: the keys of its entry, with its folder below /workspace as "path" in place of
 * "as", and the "commit" that it was on. A URL's has no commit until the job is gathered. */
#pragma once

#include "jobs/manifest/contents.h"

/* Packs the entry `value` at `target`, below /workspace, and adds its record to `contents->repos`. `in_place` says that
 * this is where other `code` would put the same files. */
MUST_CHECK bool repository_add(const struct contents *contents, const json_t *value, const char *target, bool in_place,
                               struct error *err);
/* True for a `repo` that is fetched. NULL is none. */
bool repository_is_url(const char *repo);
/* The record that has `patch: true`, or NULL. */
const json_t *repository_with_patch(const json_t *repos);
/* True for a path below /workspace that is sandbatch's, and not part of a repository that is /workspace itself. */
bool workspace_owns(const char *path);
