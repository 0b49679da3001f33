/* One MCP server, whatever carries its messages: the protocol, the tools and their calls. */
#pragma once

#include "batch/mcp/protocol.h"
#include "batch/mcp/settings.h"

struct mcp_server;

/* Both must outlive it. `listener` is as in struct protocol_hooks. */
struct mcp_server *mcp_server_new(const struct mcp_settings *settings, const struct recipient *listener);
struct protocol *mcp_server_protocol(const struct mcp_server *server);
/* Makes every call, now and later, cancel its job and answer. */
void mcp_server_stop(struct mcp_server *server);
/* Stops it, and returns once nothing of it is left. */
void mcp_server_free(struct mcp_server *server);
