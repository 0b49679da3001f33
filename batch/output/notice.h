/* Tells the user something, beside a command's data. */
#pragma once

#include "jobs/base/memory.h"

/* One line on stderr, after "sandbatch: ", made inert. Safe from several threads. */
void notice(const char *format, ...) PRINTF_LIKE(1, 2);
