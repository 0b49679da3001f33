/* Tools that MCP clients have made. Each scope has its own. */
#pragma once

#include "jobs/base/json.h"
#include "store/connection/store.h"

struct made_tool {
    char *name;
    char *description;
    json_t *input_schema;
    char *code;
};

/* Owns its tools. Starts as {0}. */
struct made_tools {
    struct made_tool *items;
    size_t count;
};

void made_tools_cleanup(struct made_tools *tools);

/* Appends the tool of that name if there is one, or with a NULL name all, in the order of their names. */
MUST_CHECK bool store_tools(struct store *store, const char *scope, const char *name, struct made_tools *out,
                            struct error *err);
/* A name that is taken, unless `replace`, and a tool beyond the scope's `most` are each an ERROR_INVALID. */
MUST_CHECK bool store_tool_put(struct store *store, const char *scope, const struct made_tool *tool, bool replace,
                               int most, struct error *err);
/* An unknown name is an ERROR_INVALID. */
MUST_CHECK bool store_tool_delete(struct store *store, const char *scope, const char *name, struct error *err);
