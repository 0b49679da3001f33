/* Which of the host's files a manifest may read. A path is opened first and judged by where the descriptor really
 * leads, so no link can be swapped in between the check and the read. */
#pragma once

#include <sys/stat.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

struct reach {
    const char *home;
    char *folder;                      /* the manifest's, with links resolved; NULL if it has none */
    struct strings roots;              /* that folder and the allowed paths */
    const struct strings *credentials; /* files that no job may read, or NULL */
};

/* With no `folder`, relative paths start at the working directory, and only `allowed` can be read. */
bool reach_init(struct reach *reach, const char *home, const char *folder, const struct strings *allowed,
                struct error *err);
void reach_cleanup(struct reach *reach);

enum verdict { REACH_OK, REACH_MISSING, REACH_HIDDEN, REACH_PRIVATE, REACH_REFUSED };

/* A regular file or a folder. */
struct reached {
    int fd; /* O_PATH */
    struct stat status;
};

/* Anything but REACH_OK sets an ERROR_INVALID. */
enum verdict reach_find(const struct reach *reach, const char *path, struct reached *out, struct error *err);
/* Opens that very file for reading; -1 on failure. `path` is for the error. */
int reached_open(const struct reached *reached, const char *path, struct error *err);
/* Adds the names in that very folder, sorted. */
bool reached_list(const struct reached *reached, const char *path, struct strings *out, struct error *err);
void reached_cleanup(struct reached *reached);
