/* Reads one commit of a repository from git_open. Files come as they were committed: no attribute or filter applies. */
#pragma once

#include "jobs/base/blob.h"
#include "jobs/git/git.h"

/* Refuses text that git would read as an option or an expression. */
MUST_CHECK bool git_ref_check(const char *ref, struct error *err);
/* True for a whole id, in lower case. */
bool git_is_object_id(const char *text);

/* Sets git->commit, and git->branch if that is what `ref` names. NULL means HEAD. git_export then gives only this
 * commit's history. */
MUST_CHECK bool git_select(struct git *git, const char *ref, struct error *err);

struct commit_file {
    const char *path; /* not checked */
    unsigned mode;
    const char *id;
    struct blob content; /* with no digest; until git_read_commit, only its size */
};

/* Starts as {.fd = -1}. */
struct commit_files {
    struct commit_file *items;
    size_t count;
    int64_t size_bytes;
    struct buffer listing;
    int fd;
};

/* These follow git_select in this order. Between them the caller can refuse a commit that is too large. */
MUST_CHECK bool git_list_commit(struct git *git, struct commit_files *out, struct error *err);
MUST_CHECK bool git_read_commit(const struct git *git, struct commit_files *files, struct error *err);
/* In place of git_list_commit: every version of every file in `folder`, a result of git_export. They have no path. */
MUST_CHECK bool git_list_exported(const struct git *git, const char *folder, struct commit_files *out,
                                  struct error *err);
void commit_files_cleanup(struct commit_files *files);
