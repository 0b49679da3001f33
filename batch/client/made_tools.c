#include "batch/client/made_tools.h"

enum { TOOLS_MAX = 32 };

bool client_tools(const struct caller *caller, const char *name, struct made_tools *out, struct error *err)
{
    struct client *client = caller->client;
    if (!store_exists(client->config->home))
        return true;
    return client_open(client, err) && store_tools(client->store, caller->envelope->scope, name, out, err);
}

bool client_tool_put(const struct caller *caller, const struct made_tool *tool, bool replace, struct error *err)
{
    return store_tool_put(caller->client->store, caller->envelope->scope, tool, replace, TOOLS_MAX, err);
}

bool client_tool_delete(const struct caller *caller, const char *name, struct error *err)
{
    return store_tool_delete(caller->client->store, caller->envelope->scope, name, err);
}
