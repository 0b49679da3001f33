#include "store/made_tools/tools.h"

#include <stdlib.h>

#include "store/connection/db.h"

void made_tools_cleanup(struct made_tools *tools)
{
    for (size_t i = 0; i < tools->count; i++) {
        free(tools->items[i].name);
        free(tools->items[i].description);
        json_decref(tools->items[i].input_schema);
        free(tools->items[i].code);
    }
    free(tools->items);
    *tools = (struct made_tools){0};
}

bool store_tools(struct store *store, const char *scope, const char *name, struct made_tools *out, struct error *err)
{
    OWNED(cursor)
    struct cursor row = db_read(store, SQL_tools_in_scope, ARGS(TEXT(scope, scope), TEXT(name, name)), err);
    while (cursor_next(&row)) {
        json_t *schema = json_loads(cursor_text(&row, "input_schema"), JSON_ALLOW_NUL, NULL);
        if (!schema)
            return error_as(err, CODE_DAMAGED, "the stored tool %s is damaged; delete it", cursor_text(&row, "name"));
        *APPEND(out->items, out->count) =
            (struct made_tool){xstrdup(cursor_text(&row, "name")), xstrdup(cursor_text(&row, "description")), schema,
                               xstrdup(cursor_text(&row, "code"))};
    }
    return !row.failed;
}

static bool has_room(struct store *store, const char *scope, const char *name, bool replace, int most,
                     struct error *err)
{
    OWNED(cursor) struct cursor row = db_query(store, SQL_tool_census, ARGS(TEXT(scope, scope), TEXT(name, name)), err);
    if (!cursor_next(&row))
        return false;
    if (cursor_int(&row, "namesakes"))
        return replace || error_invalid(err, "there is a tool %s already; choose another name, or set replace", name);
    return cursor_int(&row, "total") < most ||
           error_invalid(err, "there are %d made tools, which is the limit; delete one first", most);
}

bool store_tool_put(struct store *store, const char *scope, const struct made_tool *tool, bool replace, int most,
                    struct error *err)
{
    OWNED_MEMORY char *schema = json_compact(tool->input_schema);
    OWNED(txn) struct txn txn = {0};
    return txn_write(store, &txn, err) && has_room(store, scope, tool->name, replace, most, err) &&
           db_run(store, SQL_tool_put,
                  ARGS(TEXT(scope, scope), TEXT(name, tool->name), TEXT(description, tool->description),
                       TEXT(input_schema, schema), TEXT(code, tool->code), INT(now_ms, store->now_ms)),
                  err) &&
           txn_commit(&txn, err);
}

bool store_tool_delete(struct store *store, const char *scope, const char *name, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    if (!txn_write(store, &txn, err) ||
        !db_run(store, SQL_tool_delete, ARGS(TEXT(scope, scope), TEXT(name, name)), err))
        return false;
    return sqlite3_changes(store->db) ? txn_commit(&txn, err) : error_invalid(err, "no tool named %s was made", name);
}
