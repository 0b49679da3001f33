/* The OCI bundle that runsc runs. */
#pragma once

#include "runtimes/sandbox/machine.h"

/* Writes config.json in the sandbox's folder. With `use_disk`, it makes a folder there for each mount on disk. */
MUST_CHECK bool bundle_write(const struct sandbox *box, const struct machine *machine, bool use_disk,
                             struct error *err);
/* Once the sandbox runs: records where its files are. False if runsc took such a folder for a bind, which has no limit.
 */
MUST_CHECK bool bundle_confirm_disk(struct sandbox *box, struct error *err);
