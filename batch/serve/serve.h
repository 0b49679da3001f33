/* `sandbatch serve` joins two front doors: the routes of http/, and mcp/ at /mcp.
 *
 * The command is in two programs. In sandbatch it starts sandbatch-serve with the same command line. That is sandbatch
 * again, linked with libmicrohttpd and with program/, whose serve_run replaces the weak one. */
#pragma once

#include "batch/http/routes.h"

bool serve_run(struct invocation *call, struct error *err);

/* openapi.json describes the same routes, and a test compares the two. */
extern const struct route routes[];
http_handler_fn mcp_post, mcp_delete;
