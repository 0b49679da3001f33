/* One step of a Dockerfile. The guest runs it as the job's command, by starting its own program again, so a step needs
 * nothing from the image: not even a shell, for COPY.
 *
 * Its arguments are GUEST_STEP_ARGUMENT and then NAME=value fields, with every variable filled in by the host:
 *
 *     problem                           why the host could not describe it
 *     action                            run, copy, export or mkdir
 *     workdir, each new_folder          "USER PATH" of the folders that WORKDIR has named
 *     user, each env, arg and cache     of run. With `script`, its one arg is a program's text
 *     files, destination, chown, chmod  of copy; each document is "NAME/TEXT"
 *     each source                       of export, which leaves them in the tar EXPORTED_FILES
 *
 * In the tar of a copy, a source that is a file is file/NAME, one that is a folder is folder/, and one that ADD has
 * unpacked is archive/. */
#pragma once

#include <sys/types.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

#define GUEST_STEP_ARGUMENT "build-step"
#define EXPORTED_FILES "/sandbatch-exported.tar"

/* build_step.c: the exit code. */
int build_step_main(char **arguments);

/* build_user.c: from the image's /etc/passwd and /etc/group. */
struct account {
    uid_t uid;
    gid_t gid;
    char name[256]; /* empty for a number that has no entry */
    char home[1024];
    bool group_given;
};

/* `text` is USER or USER:GROUP, each a name or a number. */
MUST_CHECK bool account_find(const char *text, struct account *out, struct error *err);
MUST_CHECK bool account_become(const struct account *account, struct error *err);
/* mkdir -p, and gives the new folders to the account. */
MUST_CHECK bool account_make_folders(const struct account *account, const char *path, struct error *err);

/* build_copy.c */
MUST_CHECK bool build_copy(const struct buffer *fields, struct error *err);
MUST_CHECK bool build_export(const struct buffer *fields, struct error *err);
