/* Checksums that detect damage in the image store. The checksum of a file or a folder, its "seal", is kept in
 * PATH.seal. A folder's covers the names and bytes of its files and links, except below the mount points, where runsc
 * writes. */
#pragma once

#include "jobs/base/progress.h"

#define SEAL_SUFFIX ".seal"

enum seal_finding { SEAL_MISSING, SEAL_BROKEN, SEAL_INTACT };

/* Both read the whole file or folder. */
MUST_CHECK bool seal_make(const char *path, const struct progress *progress, struct error *err);
MUST_CHECK bool seal_check(const char *path, const struct progress *progress, enum seal_finding *out,
                           struct error *err);
/* A quick check: whether a file still has the inode, size and change time that it had when it was last read. */
bool seal_is_current(const char *path);
void seal_remove(const char *path);
