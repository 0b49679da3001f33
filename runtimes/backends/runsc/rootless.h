/* Running runsc as a user other than root. It then makes a user namespace of its own. */
#pragma once

#include <stdbool.h>

bool rootless_is_needed(void);
/* The cause and remedy of a failed start, from its log and root folder. NULL unless being rootless explains it. */
const char *rootless_diagnose(const char *log, const char *root);
