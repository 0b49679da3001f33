/* Tests that a match must pass after its pattern, such as the Luhn checksum of a card number. */
#pragma once

#include <stddef.h>

/* Gives how many of the match's first bytes pass. That is fewer than all when the pattern took in the next word. */
typedef size_t check_fn(const char *text, size_t size);

/* Ends with NULL. */
extern const char *const check_names[];
/* NULL for an unknown name. */
check_fn *check_named(const char *name);
