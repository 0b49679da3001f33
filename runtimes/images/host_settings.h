/* The settings that the `host` image takes from the host, so that the programs in /usr find what they expect. A file
 * gets in when anyone may read it and it is byte for byte what a package shipped, and so says nothing of this machine.
 * host_files.txt has the exceptions to that rule, both ways. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* `host` is the folder that stands for the host's root: "" but in tests. */

/* Adds the files and folders below /usr in which this host keeps settings, and which a job must not see as they are. */
void host_settings_list_hidden(const char *host, struct strings *paths);
/* Appends what changes when the copy should be made again. It walks no folder, as every job pays for it. */
void host_settings_stamp(const char *host, struct buffer *stamp);
/* Copies them below `root`, and leaves alone what is there. Of the certificate authorities it takes only the
 * public ones, unless `local_certificates`. */
MUST_CHECK bool host_settings_copy(const char *host, const char *root, bool local_certificates, struct error *err);
