/* The OCI bundle that describes a sandbox to runsc. */
#pragma once

#include "runtimes/sandbox/backend.h"

/* Writes config.json in the sandbox's folder. */
MUST_CHECK bool bundle_write(const struct sandbox *box, struct error *err);
