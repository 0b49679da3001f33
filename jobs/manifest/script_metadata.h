/* The block in which a Python script lists what it needs (PEP 723). */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

/* Sets *out to {"pip": its dependencies, "python": its requires-python if any}, or to NULL if the script has no block.
 * A block that tells uv to get a package from elsewhere is an error, as pip would look that name up on the index. */
MUST_CHECK bool script_metadata_read(const char *script, json_t **out, struct error *err);
