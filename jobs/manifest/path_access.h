/* Which of the host's files a manifest may read. A path is opened first and judged by where the descriptor really
 * leads, so no link can be swapped in between the check and the read. */
#pragma once

#include <sys/stat.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"
#include "jobs/base/json.h"
#include "jobs/manifest/sent_files.h"
#include "jobs/policy/private_files.h"

struct path_access {
    const char *home;
    char *folder;                      /* the manifest's, with links resolved; NULL if it has none */
    struct strings roots;              /* that folder and the allowed paths */
    struct private_files *private;     /* what no job may read; NULL where the caller checks that */
    const struct strings *credentials; /* more such files, of a stored policy; or NULL */
    const json_t *unlisted;            /* a set of file_identity: what folders and globs pass over. Or NULL. */
    const json_t *withheld;            /* file_identity -> real path, of files with expected output. Or NULL. */
    bool remote;                       /* `folder`, if any, is an upload with no links, and nothing else is looked at */
    struct sent_files *sent;           /* records every answer, or gives the recorded ones; or NULL */
    json_t *entry;                     /* where in it */
};

/* With no `folder`, relative paths start at the working directory, and only `allowed` can be read. */
MUST_CHECK bool path_access_init(struct path_access *paths, const char *home, const char *folder,
                                 const struct strings *allowed, struct error *err);
/* For a file that the user named on the command line, which permits it. */
MUST_CHECK bool path_access_init_named(struct path_access *paths, const struct path_access *manifest_paths,
                                       const char *file, struct error *err);
/* Whether the answers are those that a command line sent. */
bool path_access_is_sent(const struct path_access *paths);
void path_access_cleanup(struct path_access *paths);

/* Text that is the same under all of a file's names. The caller frees it. */
char *file_identity(const struct stat *status);

enum access_result { ACCESS_OK, ACCESS_MISSING, ACCESS_HIDDEN, ACCESS_PRIVATE, ACCESS_REFUSED };

/* A regular file or a folder. */
struct found_path {
    int fd; /* O_PATH; -1 for one that was sent */
    struct stat status;
    struct sent_files *sent; /* as in path_access */
    json_t *entry;
};

/* Anything but ACCESS_OK sets an ERROR_INVALID. */
enum access_result path_access_find(const struct path_access *paths, const char *path, struct found_path *out,
                                    struct error *err);
/* For a plain path below a folder that was found. It follows no link, and may find one. After ACCESS_HIDDEN `out` is
 * set too, for a caller that knows better. */
enum access_result path_access_find_below(const struct path_access *paths, const struct found_path *folder,
                                          const char *path, struct found_path *out, struct error *err);
/* Adds a file to `withheld`, if it can be read. */
void path_access_withhold(const struct path_access *paths, const char *path, json_t *withheld);
/* Fails if the folder `real` holds a withheld file. This is for mounts and git history, which cannot leave out a single
 * file. `real` must have no links in it. */
MUST_CHECK bool path_access_check_whole(const struct path_access *paths, const char *real, struct error *err);
/* Where it really is. The caller frees the result. */
MUST_CHECK char *found_path_real(const struct found_path *found, struct error *err);
/* Opens that very file for reading; -1 on failure. `path` is for the error. */
int found_path_open(const struct found_path *found, const char *path, struct error *err);
/* Adds the names in that very folder, sorted. */
MUST_CHECK bool found_path_list(const struct found_path *found, const char *path, struct strings *out,
                                struct error *err);
/* A link's target, which the caller frees. Empty if it cannot be read. */
char *found_path_link(const struct found_path *found);
void found_path_cleanup(struct found_path *found);
