/* `code: [{repo: PATH}]`: a work tree, packed as git sees it. */
#pragma once

#include "jobs/manifest/contents.h"

/* Packs it at `target`, below /workspace. `in_place` says that this is where other `code` would put the same files. */
MUST_CHECK bool repository_add(const struct contents *contents, const char *path, const char *target, bool in_place,
                               bool history, struct error *err);
