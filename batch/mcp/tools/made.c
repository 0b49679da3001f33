/* Tools that a model writes. The host stores their code and checks their arguments, and never runs any of it. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "batch/input/json_schema.h"
#include "batch/mcp/report.h"
#include "batch/mcp/tools/tools.h"
#include "jobs/base/clock.h"
#include "jobs/base/embedded.h"
#include "jobs/base/text.h"

EMBEDDED(call_tool_py)
EMBEDDED(check_tool_py)

enum { CODE_BYTES_MAX = 64 * 1024, SCHEMA_BYTES_MAX = 8 * 1024 };

static bool is_built_in(const struct call *call, const char *name)
{
    const json_t *names = json_object_get(call->toolbox, "built_in");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcasecmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    return false;
}

static bool check_name(const struct call *call, const char *name, struct error *err)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    if (!isalpha((unsigned char)*name) || name[strspn(name, allowed)])
        return error_invalid(err, "name: must start with a letter, and have only letters, digits, _ and -");
    return !is_built_in(call, name) || error_invalid(err, "name: %s is a built-in tool; choose another name", name);
}

/* Whoever reviews the tool must see all that a later model will read. */
static bool check_visible(const char *text, const char *what, struct error *err)
{
    OWNED(buffer) struct buffer shown = {0};
    text_append_inert(&shown, text, strlen(text), true);
    bool has_tags = strstr(text, "\xf3\xa0\x80") || strstr(text, "\xf3\xa0\x81"); /* U+E0000 to U+E007F */
    return (same_text(buffer_text(&shown), text) && !has_tags) ||
           error_invalid(err, "%s: may not hold control or invisible characters", what);
}

static bool check_tool(const struct call *call, const struct made_tool *tool, struct error *err)
{
    OWNED_MEMORY char *schema = json_compact(tool->input_schema);
    if (strlen(tool->code) > CODE_BYTES_MAX)
        return error_invalid(err, "code: is longer than the limit of %s", size_text(CODE_BYTES_MAX).text);
    if (strlen(schema) > SCHEMA_BYTES_MAX)
        return error_invalid(err, "input_schema: is longer than the limit of %s", size_text(SCHEMA_BYTES_MAX).text);
    if (!same_text(json_text_at(tool->input_schema, "type"), "object"))
        return error_invalid(err, "input_schema: needs \"type\": \"object\" at its top");
    return check_name(call, tool->name, err) && check_visible(tool->description, "description", err) &&
           check_visible(schema, "input_schema", err) && json_schema_vet(tool->input_schema, "input_schema", err) &&
           json_schema_suits_clients(tool->input_schema, "input_schema", err);
}

static bool submit_with_code(struct call *call, const char *script, const char *code, const json_t *request,
                             int64_t *id, struct error *err)
{
    OWNED(json) json_t *manifest = json_pack("{ss}", "name", call->name);
    const struct attachment source = {.role = ATTACH_CODE, .path = "tool.py", .data = code, .size = strlen(code)};
    return script_submit(call, manifest, script, request, &source, 1, id, err);
}

/* A job finds syntax errors now, and shows the guardrails the whole definition. Where every job needs approval it
 * could not end within the call, so it is left out: the reviewer then sees the code with each use. */
static bool try_out(struct call *call, const struct made_tool *tool, bool *sound, struct error *err)
{
    *sound = policy_wants_approval(call->settings->policy, false, false, false);
    if (*sound)
        return true;
    OWNED(json)
    json_t *request = json_pack("{ss sO}", "description", tool->description, "input_schema", tool->input_schema);
    OWNED(job_state) struct job_state job = {0};
    int64_t id;
    if (!submit_with_code(call, embedded_check_tool_py, tool->code, request, &id, err) ||
        !call_wait(call, id, WAIT_FOR_OWN, NEVER_MS, &job, err))
        return false;
    if (!status_is_final(job.status))
        return error_transient(err, "no sandbox was free to check the code, so the tool was not made");
    *sound = job.status == STATUS_SUCCEEDED;
    return *sound || report_job(call, &job, err);
}

bool tool_create_tool(struct call *call, struct error *err)
{
    const struct made_tool tool = {
        .name = (char *)call_text(call, "name", ""),
        .description = (char *)call_text(call, "description", ""),
        .code = (char *)call_text(call, "code", ""),
        .input_schema = json_object_get(call->arguments, "input_schema"),
    };
    bool sound, replace = json_is_true(json_object_get(call->arguments, "replace"));
    if (!check_tool(call, &tool, err) || !try_out(call, &tool, &sound, err))
        return false;
    if (!sound)
        return true;
    if (!client_tool_put(&call->engine->caller, &tool, replace, err))
        return false;
    protocol_tools_changed(call->protocol);
    answer_set(&call->answer, "name", json_string(tool.name));
    answer_say(&call->answer, "The tool %s is stored, and can be called now.", tool.name);
    return true;
}

bool tool_delete_tool(struct call *call, struct error *err)
{
    const char *name = call_text(call, "name", "");
    if (is_built_in(call, name))
        return error_invalid(err, "%s is a built-in tool, which cannot be deleted", name);
    if (!client_tool_delete(&call->engine->caller, name, err))
        return false;
    protocol_tools_changed(call->protocol);
    answer_set(&call->answer, "name", json_string(name));
    answer_say(&call->answer, "The tool %s is deleted.", name);
    return true;
}

/* Its arguments are all its own: one that is called timeout_seconds or allow_hosts means nothing here. */
bool made_tool_run(struct call *call, const struct made_tool *tool, struct error *err)
{
    int64_t id;
    return submit_with_code(call, embedded_call_tool_py, tool->code, call->arguments, &id, err) &&
           report_when_done(call, id, err);
}
