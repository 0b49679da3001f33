/* Which tools there are, and what each is called with. */
#pragma once

#include "batch/mcp/call.h"

/* {"instructions": ..., "tools": {name: definition}, "job_output": schema}: tools.json, less what these settings do
 * not offer. Its "built_in" lists the name of every built-in tool, offered or not. */
json_t *toolbox_load(const struct mcp_settings *settings);
/* The built-in definitions, then those that were made in the caller's scope, unless `caller` is NULL. */
json_t *toolbox_list(const json_t *toolbox, const struct caller *caller, struct error *err);
/* Whether the call must keep its place among others: see call_await_turn. */
bool toolbox_wants_order(const char *name, const json_t *arguments);
/* Checks the arguments, runs the tool, and ends the exchange. */
void toolbox_serve(struct call *call);
