#pragma once

#include "jobs/base/json.h"

/* The JSON Schema of a manifest, for editors and for /openapi.json. The caller owns it. */
json_t *manifest_schema(void);
