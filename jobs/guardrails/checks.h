/* Second opinions on what a pattern matched: checksums, mostly. */
#pragma once

#include <stddef.h>

/* How many of the bytes, from the first, pass: all, none, or fewer when the pattern took in a following word. */
typedef size_t check_fn(const char *text, size_t size);

/* Ends with NULL. */
extern const char *const check_names[];
/* NULL for an unknown name. */
check_fn *check_named(const char *name);
