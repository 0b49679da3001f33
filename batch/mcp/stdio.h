/* The MCP server on stdin and stdout. */
#pragma once

#include "batch/mcp/settings.h"

/* Returns once stdin has closed or a signal has come, and nothing of the server is left. */
MUST_CHECK bool mcp_serve_stdio(const struct mcp_settings *settings, struct error *err);
