/* Writes artifacts as files. Nothing is written outside the folder, or through a link in it. */
#pragma once

#include "store/blobs/content.h"

/* Opens a folder in `parent`, making it if it is missing. A link is refused. -1 on failure. */
int subfolder_open(int parent, const char *name, struct error *err);
/* Writes the artifact at its path below `top`, whole or not at all. With `durable` it is on the disk afterwards. */
MUST_CHECK bool artifact_save(struct store *store, const struct stored_artifact *artifact, int top, bool durable,
                              struct error *err);
/* A job's name may be any text. This makes it one part of a path, which is not hidden and which no other name gives. */
char *folder_name(const char *name);
