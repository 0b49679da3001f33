/* Packs one commit of a repository: that of a `ref`, of a bare repository, or of a URL. */
#pragma once

#include "jobs/git/git.h"
#include "jobs/packing/packer.h"
#include "jobs/policy/private_files.h"

/* Packs the commit that git_select chose, as the `record` of repository.h asks, and notes it there. */
MUST_CHECK bool repository_add_commit(struct packer *packer, struct git *git, const struct private_files *private,
                                      json_t *record, struct error *err);
/* Packs a new .git in the folder `target`, below /workspace. */
MUST_CHECK bool repository_add_history(struct packer *packer, struct git *git, const struct private_files *private,
                                       const char *target, struct error *err);
/* Packs a link. Nothing can be packed below it, so only the job ever follows it, inside its sandbox. */
MUST_CHECK bool repository_add_link(struct packer *packer, const char *path, const char *target, struct error *err);
/* False, with a finding about `source`, if a repository's file cannot be at that path below /workspace. */
bool repository_may_use(struct packer *packer, const char *path, const char *source);
