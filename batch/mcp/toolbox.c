#include "batch/mcp/toolbox.h"

#include <string.h>
#include <strings.h>

#include "batch/input/json_schema.h"
#include "batch/mcp/tools/tools.h"
#include "jobs/base/embedded.h"

EMBEDDED(tools_json)

static const struct built_in {
    const char *name;
    tool_fn *run;
    enum { TOOL_READS, TOOL_ACTS, TOOL_USES_KEPT_SANDBOX } kind;
} built_ins[] = {
    {"execute_python", tool_execute_python, TOOL_ACTS},
    {"run_sqlite_query", tool_run_sqlite_query, TOOL_ACTS},
    {"render_graphviz", tool_render_graphviz, TOOL_ACTS},
    {"run_command", tool_run_command, TOOL_USES_KEPT_SANDBOX},
    {"read_file", tool_read_file, TOOL_USES_KEPT_SANDBOX},
    {"write_file", tool_write_file, TOOL_USES_KEPT_SANDBOX},
    {"list_files", tool_list_files, TOOL_USES_KEPT_SANDBOX},
    {"install_package", tool_install_package, TOOL_USES_KEPT_SANDBOX},
    {"close_sandbox", tool_close_sandbox, TOOL_USES_KEPT_SANDBOX},
    {"submit_job", tool_submit_job, TOOL_ACTS},
    {"get_job", tool_get_job, TOOL_READS},
    {"list_jobs", tool_list_jobs, TOOL_READS},
    {"cancel_job", tool_cancel_job, TOOL_ACTS},
    {"read_artifact", tool_read_artifact, TOOL_READS},
    {"query_results", tool_query_results, TOOL_READS},
    {"create_tool", tool_create_tool, TOOL_ACTS},
    {"delete_tool", tool_delete_tool, TOOL_ACTS},
};

static const struct built_in *built_in_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(built_ins); i++)
        if (strcasecmp(built_ins[i].name, name) == 0)
            return &built_ins[i];
    return NULL;
}

bool toolbox_wants_order(const char *name, const json_t *arguments)
{
    const struct built_in *tool = built_in_named(name);
    return tool && (tool->kind == TOOL_USES_KEPT_SANDBOX || json_object_get(arguments, "sandbox"));
}

/* In tools.json, "@NAME" stands for that member of "parts". Many clients cannot follow a $ref. */
static void expand(json_t *object, const json_t *parts)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (json_is_string(value) && json_string_value(value)[0] == '@')
            json_object_set(object, key, json_object_get(parts, json_string_value(value) + 1));
        else
            expand(value, parts);
    }
}

static void offer_installers(json_t *tools, json_t *installers)
{
    json_t *schema = json_object_get(json_object_get(tools, "install_package"), "inputSchema");
    json_t *manager = json_object_get(json_object_get(schema, "properties"), "manager"), *names = json_array();
    for (void *at = json_object_iter(installers); at; at = json_object_iter_next(installers, at))
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    json_object_set(manager, "default", json_array_get(names, 0));
    json_object_set_new(manager, "enum", names);
    if (!json_object_size(installers))
        json_object_del(tools, "install_package");
}

static json_t *instructions(const char *general, const struct mcp_settings *settings)
{
    const struct policy *policy = settings->policy;
    const struct limits *usual = &policy->defaults, *most = &policy->max;
    OWNED_MEMORY char *hosts = strings_join(&policy->network_allow, ", ");
    OWNED_MEMORY char *paths = strings_join(&settings->envelope.allow_paths, ", ");
    OWNED_MEMORY char *text =
        xasprintf("%s\nPolicy %s: a job gets %s and %s of memory, and may ask for up to %s and %s. Hosts that "
                  "allow_hosts may name: %.1000s. Host files that a path may name: %.1000s.",
                  general, policy->name, duration_text(usual->timeout_ms).text, size_text(usual->memory_bytes).text,
                  duration_text(most->timeout_ms).text, size_text(most->memory_bytes).text,
                  policy->network_full || same_text(hosts, "*:*") ? "any public host"
                  : *hosts                                        ? hosts
                                                                  : "none",
                  *paths ? paths : "none");
    return json_lossy_text(text);
}

json_t *toolbox_load(const struct mcp_settings *settings)
{
    OWNED(json) json_t *file = json_loads(embedded_tools_json, 0, NULL);
    json_t *tools = json_object_get(file, "tools"), *parts = json_object_get(file, "parts"), *tool;
    expand(file, parts);
    const char *name;
    json_object_foreach (tools, name, tool)
        json_object_set_new(tool, "name", json_string(name));
    offer_installers(tools, settings->installers);
    if (!settings->makes_tools) {
        json_object_del(tools, "create_tool");
        json_object_del(tools, "delete_tool");
    }
    json_t *built_in = json_array();
    for (const struct built_in *own = built_ins; own < built_ins + COUNT_OF(built_ins); own++) {
        json_array_append_new(built_in, json_string(own->name));
        if ((own->kind == TOOL_USES_KEPT_SANDBOX && settings->keeps_no_sandboxes) ||
            (settings->only_reads && own->kind != TOOL_READS))
            json_object_del(tools, own->name);
    }
    return json_pack("{so so sO sO}", "built_in", built_in, "instructions",
                     instructions(json_text_at(file, "instructions"), settings), "tools", tools, "job_output",
                     json_object_get(parts, "job_output"));
}

json_t *toolbox_list(const json_t *toolbox, const struct caller *caller, struct error *err)
{
    OWNED(made_tools) struct made_tools made = {0};
    if (caller && !client_tools(caller, NULL, &made, err))
        return NULL;
    json_t *list = json_array(), *tool;
    const char *name;
    json_object_foreach (json_object_get(toolbox, "tools"), name, tool)
        json_array_append(list, tool);
    for (const struct made_tool *own = made.items; own < made.items + made.count; own++)
        if (!built_in_named(own->name)) /* a later version may build in a name that was free */
            json_array_append_new(list, json_pack("{ss ss sO sO}", "name", own->name, "description", own->description,
                                                  "inputSchema", own->input_schema, "outputSchema",
                                                  json_object_get(toolbox, "job_output")));
    return list;
}

/* C would end the string there. Only what is a file's content, or is passed on as JSON, may hold one. */
static bool check_no_nul(const json_t *value, const char *name, struct error *err)
{
    if (TEXT_IS_ONE_OF(name, "content", "text", "stdin", "csv", "manifest"))
        return true;
    if (json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value))
        return error_invalid(err, "%s: may not hold a NUL character", name);
    const char *key;
    size_t index;
    json_t *inner;
    json_object_foreach ((json_t *)value, key, inner) {
        if (!check_no_nul(inner, key, err))
            return false;
    }
    json_array_foreach (value, index, inner) {
        if (!check_no_nul(inner, name, err))
            return false;
    }
    return true;
}

/* Models often send null for an argument that they do not mean to give. */
static json_t *without_nulls(const json_t *arguments)
{
    json_t *given = json_object(), *value;
    const char *key;
    json_object_foreach ((json_t *)arguments, key, value) {
        if (!json_is_null(value))
            json_object_set(given, key, value);
    }
    return given;
}

static void explain_failure(struct answer *answer, const struct error *err)
{
    if (err->kind == ERROR_INVALID)
        answer_fail(answer, "refused", err->message, "Change the call and try again.%s",
                    err->code == CODE_NOT_PERMITTED ? " Flags and policies are the operator's to change: ask the user."
                                                    : "");
    else
        answer_fail(answer, "internal", err->message, "%s",
                    err->kind == ERROR_TRANSIENT ? "Try again later." : "The call is not at fault: tell the user.");
}

void toolbox_serve(struct call *call)
{
    const json_t *definition = json_object_get(json_object_get(call->toolbox, "tools"), call->name);
    OWNED(json) json_t *given = without_nulls(call->arguments);
    OWNED(made_tools) struct made_tools made = {0};
    struct error err;
    if (!built_in_named(call->name) && !call->settings->only_reads &&
        !client_tools(&call->engine->caller, call->name, &made, &err)) {
        exchange_refuse(call->exchange, RPC_INTERNAL_ERROR, "%s", err.message);
        return;
    }
    if (!definition && !made.count) {
        exchange_refuse(call->exchange, RPC_INVALID_PARAMS, "Unknown tool: %.100s%s", call->name,
                        built_in_named(call->name) ? " (the operator's flags and policy do not offer it)" : "");
        return;
    }

    call->arguments = definition ? given : call->arguments;
    const json_t *schema = definition ? json_object_get(definition, "inputSchema") : made.items->input_schema;
    call_await_turn(call);
    if (!json_schema_check(schema, call->arguments, "", &err) || (definition && !check_no_nul(given, "", &err)))
        answer_fail(&call->answer, "invalid_arguments", err.message, "Correct the arguments and call again.");
    else if (!exchange_cancelled(call->exchange) &&
             !(definition ? built_in_named(call->name)->run(call, &err) : made_tool_run(call, made.items, &err)))
        explain_failure(&call->answer, &err);
    exchange_answer(call->exchange, answer_to_result(&call->answer));
}
