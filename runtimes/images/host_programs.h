/* Programs that the host has outside /usr, as pyenv, nvm, conda and rustup install them. */
#pragma once

#include "runtimes/images/image.h"

/* Adds the policy's `host_image.folders` to the host image's binds, and puts its `path` in front of the image's PATH.
 * A folder that jobs cannot use, or must not see, is an ERROR_INVALID. */
MUST_CHECK bool host_programs_add(const struct config *config, const struct policy *policy, struct image *image,
                                  struct error *err);
/* For a command that a job on the host image did not find: where the host has it, and how to let jobs run it. NULL if
 * it is in no folder where programs are kept. The caller frees it. */
char *host_programs_hint(const char *command);
/* The same for the command that a line of stderr names, as in "sh: 1: cargo: not found". */
char *host_programs_hint_for_line(const char *line);
