/* Gets a file's bytes ready for libyaml. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* Appends the text as UTF-8 with no BOM. Bad bytes in what is not UTF-16 or UTF-32 pass, for the caller to find. */
MUST_CHECK bool source_to_utf8(const char *text, size_t size, struct buffer *out, struct error *err);
/* The same, and in documents that are JSON it respells what YAML 1.1 would refuse or read differently. */
MUST_CHECK bool source_prepare(const char *text, size_t size, struct buffer *out, struct error *err);
