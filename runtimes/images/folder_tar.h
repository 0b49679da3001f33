/* A folder as a tar. The same files give the same bytes. */
#pragma once

#include "jobs/base/files.h"

/* With `as_root` every file is root's. Without, owners are kept, except that an ordinary user's own files become the
 * job's. Links are not followed. Devices, sockets, FIFOs and what is below a sandbox's mount points are left out. */
MUST_CHECK bool folder_tar(const char *folder, bool as_root, sink_fn *sink, void *context, struct error *err);
