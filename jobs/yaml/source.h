/* Gets a file's bytes ready for libyaml. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* Appends the text as UTF-8 with no byte order mark. In documents that are JSON, it respells what YAML 1.1 would refuse
 * or read differently. Bad bytes in a file with no such mark pass, for libyaml to find. */
MUST_CHECK bool source_prepare(const char *text, size_t size, struct buffer *out, struct error *err);
