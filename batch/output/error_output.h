/* An error as people and programs read it. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

/* {"code", "message"}, with "file", "line" and "column" where it has a place. The caller owns it. */
json_t *error_record(const struct error *err);
/* The reverse. False, with `err` as it was, for anything but such a record. */
bool error_from_record(const json_t *record, struct error *err);
/* On stderr: inert text, or that record on one line. */
void error_print(const struct error *err, bool as_json);
