/* Shows JSON values as YAML, for people. */
#pragma once

#include "jobs/base/json.h"

/* Appends one document, without markers. What could drive a terminal is escaped. */
void yaml_append(struct buffer *out, const json_t *value);
