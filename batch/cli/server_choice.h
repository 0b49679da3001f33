/* Decides whether a command acts on a home folder or on a server. */
#pragma once

#include "batch/command/command.h"

/* Sets the invocation's config: that of its home folder, or else its server and token. `path` is the command's name
 * as it was typed, for messages. */
MUST_CHECK bool invocation_choose_target(struct invocation *call, const char *path, struct error *err);
