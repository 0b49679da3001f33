/* The block in which a Python script lists what it needs (PEP 723). */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

/* Sets *out to an array of the script's dependencies, or to NULL if it has no block. */
MUST_CHECK bool script_dependencies(const char *script, json_t **out, struct error *err);
