/* Tells when `sh -c LINE` would do nothing but run one program, so that a job can do without the shell. */
#pragma once

#include "jobs/base/buffer.h"

/* Adds the words of a line that has only plain text and quotes: nothing that a shell would expand, redirect or take
 * for a second command. For any other line it gives false, and `out` means nothing. */
bool shell_words(const char *line, struct strings *out);
/* Whether a shell would pass on this NAME=value as it is, and take no notice of it. */
bool shell_ignores_variable(const char *assignment);
