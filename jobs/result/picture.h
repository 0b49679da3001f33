/* Pictures for models and pages, known by their first bytes. SVG is not among them, as it can hold script. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* MCP clients refuse the whole conversation for one that is wider or taller. */
enum { PICTURE_PIXELS_MAX = 8000 };

/* The media type, or NULL for anything but PNG, JPEG, GIF and WebP. */
const char *picture_type(const char *data, size_t size);
/* True when its header states a side longer than the limit. */
bool picture_is_oversized(const char *data, size_t size);
