/* The files of this host that no job may get, whichever policy it runs under:
 * - each credential file that a policy or config.yaml names, by any of its names, and a copy of one;
 * - sandbatch's database, and every folder that is a home or a backup of one. */
#pragma once

#include <sys/stat.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* The file by which a home is recognised. */
#define HOME_DATABASE_NAME "sandbatch.db"

struct credential_file {
    char *path; /* with links resolved */
    struct stat status;
    struct buffer content; /* empty if it is unreadable, or so short that any file might equal it */
};

/* Not for several threads at once. */
struct private_files {
    struct credential_file *credentials;
    size_t credential_count;
    char *last_ordinary_folder; /* known to be in no home, which spares the check for its other files */
};

/* Reads the settings in `home`. A policy that is not valid still protects the files that it names. */
struct private_files *private_files_load(const char *home);
void private_files_free(struct private_files *files);
DEFINE_OWNED(private_files, struct private_files, private_files_free)

struct blob;
/* The path of the credential that `content` is a copy of, or NULL. Content that cannot be read counts as a copy. */
const char *private_files_copied_in(const struct private_files *files, const struct blob *content);
/* False if its size alone shows that a file is no such copy. */
bool private_files_may_be_copy(const struct private_files *files, int64_t size_bytes);
/* True for the name of the database, or of a file that goes with it. */
bool private_files_is_database(const char *name);
/* An ERROR_INVALID if that file or folder is private. `real` has no links in it, and `label` is for the message. */
MUST_CHECK bool private_files_check(struct private_files *files, const char *label, const char *real,
                                    const struct stat *status, struct error *err);
/* Like private_files_check, for everything in a folder that a job sees whole. It looks for copies of credentials only
 * with `find_copies`, because that needs a stat of every file. */
MUST_CHECK bool private_files_check_tree(struct private_files *files, const char *real, bool find_copies,
                                         struct error *err);
