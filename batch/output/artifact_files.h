/* Writes artifacts as files. Nothing is written outside the folder, or through a link in it. */
#pragma once

#include "store/blobs/content.h"

/* Where artifacts' bytes come from: a store, or a server. */
struct artifact_reader {
    bool (*stream)(void *from, const struct stored_artifact *, sink_fn *, void *context, struct error *);
    void *from;
};

/* Opens a folder in `parent`, making it if it is missing. A link is refused. -1 on failure. */
int subfolder_open(int parent, const char *name, struct error *err);
/* Writes the artifact at the path `at` below `top`, whole or not at all. With `durable` it is on the disk afterwards.
 */
MUST_CHECK bool artifact_save(struct artifact_reader reader, const struct stored_artifact *artifact, const char *at,
                              int top, bool durable, struct error *err);
/* Turns a job's name, which may be any text, into a folder's name. The result has no slash, does not start with a dot,
 * and differs for different jobs' names. The caller frees it. */
char *folder_name(const char *name);
