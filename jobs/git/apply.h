/* Turns a patch that nobody trusts into a new branch of a repository. The commit is made in a scratch repository, so
 * nothing that the repository or the patch configures is run, and no work tree or index is touched. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

struct apply_request {
    const char *folder; /* a work tree or a bare repository */
    const char *branch;
    const char *base; /* a commit's whole id */
    int patch_fd;
    const char *message;
    int64_t time_ms;               /* the commit's, so that the same request always gives the same commit */
    const struct strings *allowed; /* files and folders that may change although they run code elsewhere */
    const char *tmp_folder;
};

/* Gives the commit's id, which the caller frees. A branch that exists is an error, unless it is at this very commit. */
MUST_CHECK char *git_apply(const struct apply_request *request, struct error *err);
