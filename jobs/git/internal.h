/* Private to jobs/git/. */
#pragma once

#include "jobs/git/git.h"

/* Runs git in the scratch repository, on `index` unless that is NULL. `input` and `out` may be NULL too. */
MUST_CHECK bool git_run(const struct git *git, const char *index, const char *const *arguments,
                        const struct buffer *input, struct buffer *out, struct error *err);
/* The same for a command that says "no" or "none" with the exit code 1. */
MUST_CHECK bool git_ask(const struct git *git, const char *const *arguments, const struct buffer *input,
                        struct buffer *out, struct error *err);
/* The first line of such a command's answer, which may be empty; NULL on failure. The caller frees it. */
MUST_CHECK char *git_ask_line(const struct git *git, const char *const *arguments, struct error *err);
/* Like git_run, for content of any size. `in_fd` is read from its start. Either descriptor may be -1. */
MUST_CHECK bool git_run_on_files(const struct git *git, const char *index, const char *const *arguments, int in_fd,
                                 int out_fd, struct error *err);
#define GIT_ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Refuses a path that leads outside the roots, or that holds a link which does. A missing path is no error. */
MUST_CHECK bool git_check_path(const struct git *git, const char *path, struct error *err);
/* Checks an entry of the repository, and links to it from the scratch repository. */
MUST_CHECK bool git_borrow(const struct git *git, const char *folder, const char *name, struct error *err);
/* Checks the objects, and borrows HEAD and the refs. */
MUST_CHECK bool git_borrow_history(const struct git *git, struct error *err);
/* Opens a scratch repository that borrows only the objects of the user's own repository, and has an empty work tree. */
MUST_CHECK bool git_open_objects(struct git *git, const char *folder, const char *tmp_folder, struct error *err);
/* A small regular file without its last line end, which the caller frees; else NULL. */
char *git_read_small(const char *folder, const char *name);
/* Makes its parents. */
MUST_CHECK bool git_write(const char *folder, const char *name, const char *text, struct error *err);
/* The configuration of a repository with this one's format. The caller frees it. */
char *git_plain_config(const struct git *git);
