/* The settings that the `host` image takes from the host, so that the programs in /usr find what they expect. A file
 * gets in when anyone may read it and it is byte for byte what a package shipped, and so says nothing of this machine.
 * host_files.txt has the exceptions to that rule, both ways. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* `host` is the folder that stands for the host's root: "" but in tests. */

/* Appends what changes when the copy should be made again. It walks no folder, as every job pays for it. */
void host_settings_stamp(const char *host, struct buffer *stamp);
/* Copies them below `root`, and leaves alone what is there. */
MUST_CHECK bool host_settings_copy(const char *host, const char *root, struct error *err);
