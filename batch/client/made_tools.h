/* The tools that MCP clients have made in the caller's scope. store/made_tools/tools.h describes these. */
#pragma once

#include "batch/client/client.h"
#include "store/made_tools/tools.h"

/* Opens the client, but finds none rather than create a store. */
MUST_CHECK bool client_tools(const struct caller *caller, const char *name, struct made_tools *out, struct error *err);
MUST_CHECK bool client_tool_put(const struct caller *caller, const struct made_tool *tool, bool replace,
                                struct error *err);
MUST_CHECK bool client_tool_delete(const struct caller *caller, const char *name, struct error *err);
