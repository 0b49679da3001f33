/* The OCI bundle that runsc runs. */
#pragma once

#include "runtimes/sandbox/machine.h"

/* Writes config.json in the sandbox's folder. With `use_disk`, it makes a folder there for each mount on disk.
 * `erofs` is NULL, or the copy of the image to start from; runsc must then get RUNSC_WITHOUT_GOFER. */
MUST_CHECK bool bundle_write(const struct sandbox *box, const struct machine *machine, const char *erofs, bool use_disk,
                             struct error *err);
/* The same for a sandbox that only starts the guest from that copy of `root`. */
MUST_CHECK bool bundle_write_trial(const char *folder, const char *root, const char *erofs, struct error *err);
/* Records whether a running sandbox has its files on disk. False if runsc mounted them with no size limit. */
MUST_CHECK bool bundle_confirm_disk(struct sandbox *box, struct error *err);
