/* The part of JSON Schema that tools use. Nothing in it refers elsewhere or backtracks, so checking is cheap
 * whoever wrote the schema. Failures are ERROR_INVALID, and start with the place: `files[0].name: ...`. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

/* Refuses a schema that is malformed, or has a keyword that json_schema_check would not enforce. */
MUST_CHECK bool json_schema_vet(const json_t *schema, const char *place, struct error *err);
/* Refuses a tool's vetted input schema if common clients would reject it, and the whole conversation with it. */
MUST_CHECK bool json_schema_suits_clients(const json_t *schema, const char *place, struct error *err);
/* `schema` must pass json_schema_vet. `place` names the value, and may be empty for a tool's arguments. */
MUST_CHECK bool json_schema_check(const json_t *schema, const json_t *value, const char *place, struct error *err);
