/* The seal of a file or a folder in the image store is the file PATH.seal, with the digest of its content. A folder's
 * covers the names and bytes of its files and links. It leaves out folders and what is below a sandbox's mount points,
 * where runsc adds what it mounts over. */
#pragma once

#include "jobs/base/progress.h"

#define SEAL_SUFFIX ".seal"

enum seal_finding { SEAL_MISSING, SEAL_BROKEN, SEAL_INTACT };

/* Both read all of it. */
MUST_CHECK bool seal_make(const char *path, const struct progress *progress, struct error *err);
MUST_CHECK bool seal_check(const char *path, const struct progress *progress, enum seal_finding *out,
                           struct error *err);
/* Reads none of it: whether a file has the identity, size and time of change with which it was last found intact. */
bool seal_is_current(const char *path);
void seal_remove(const char *path);
