/* Writes a pack as one tar. */
#pragma once

#include "batch/command/command.h"

/* To stdout if `path` is NULL or "-". */
MUST_CHECK bool pack_export(const struct pack *pack, const char *path, struct error *err);
