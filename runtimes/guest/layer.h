/* What a root job has changed, as a layer: a tar in OCI's format, where a file ".wh.NAME" says that NAME was removed.
 *
 * The upper folder of each overlay (overlay.h) shows where to look, so the work grows with the changes and not with
 * the image. Comparing a folder with its lower one shows what was removed, however this kernel records that. */
#pragma once

#include "jobs/base/files.h"

/* Below this, the host image has files that lie over /usr and the other folders that are the host's. */
#define OWN_FILES_FOLDER "/.sandbatch-own"

/* The time of a /workspace that an image has only as a mount point. A step of a Dockerfile does not find that one. */
enum { MOUNT_POINT_TIME = 123456789 };

/* Before the job starts. `path` is where the job sees the overlay; the other two are its folders now. */
MUST_CHECK bool layer_watch(const char *path, const char *lower, const char *upper, struct error *err);
/* Leaves a path, and all below it, out of the layer. */
void layer_ignore(const char *path);
/* Once the job's processes have ended. With no sink it only sets *size_bytes. */
MUST_CHECK bool layer_write(sink_fn *sink, void *context, int64_t *size_bytes, struct error *err);
