/* The command `serve` is in both programs. In sandbatch it starts sandbatch-serve with the same command line. That is
 * sandbatch again, linked with libmicrohttpd and with batch/http/serve/, whose serve_run replaces the weak one. */
#pragma once

#include "batch/cli/command.h"

bool serve_run(struct invocation *call, struct error *err);
