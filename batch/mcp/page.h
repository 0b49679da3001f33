/* One piece of a file or a stream, as read_file and read_artifact return it. */
#pragma once

#include "batch/mcp/call.h"

/* Both use the call's offset, length and encoding. If the call gives none of them, a picture is returned whole, as an
 * image. */
MUST_CHECK bool page_of_bytes(struct call *call, const char *data, size_t size, struct error *err);
MUST_CHECK bool page_of_artifact(struct call *call, const struct stored_artifact *artifact, struct error *err);
