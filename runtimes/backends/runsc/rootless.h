/* runsc without root's powers, where it makes a user namespace to have them in. */
#pragma once

#include <stdbool.h>

bool rootless_is_needed(void);
/* The cause and the remedy for a start that failed with this log and this root, where being rootless explains it; else
 * NULL. */
const char *rootless_diagnose(const char *log, const char *root);
