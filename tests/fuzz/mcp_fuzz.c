/* The input is what a client sends. A call's arguments are checked against its tool's schema, and a schema given to
 * create_tool is vetted and then used. No job runs. Whatever goes back must be one line of JSON. */
#include <stdlib.h>
#include <string.h>

#include "batch/input/json_schema.h"
#include "batch/mcp/excerpt.h"
#include "batch/mcp/toolbox.h"
#include "batch/output/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_message(void *context, const json_t *message)
{
    (void)context;
    OWNED(buffer) struct buffer line = {0};
    record_append_json(&line, message);
    OWNED(json) json_t *parsed = json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL);
    if (!parsed || strchr(line.data, '\n') || !(json_is_array(parsed) || json_text_at(parsed, "jsonrpc")))
        abort();
}

static json_t *list_tools(void *toolbox, struct error *err)
{
    (void)toolbox, (void)err;
    return json_array();
}

static void call_tool(void *toolbox, struct exchange *exchange, const char *name, const json_t *arguments)
{
    const json_t *tool = json_object_get(json_object_get(toolbox, "tools"), name);
    const json_t *made = json_object_get(arguments, "input_schema");
    OWNED(answer) struct answer answer = answer_blank();
    OWNED(buffer) struct buffer bytes = {0};
    struct error err;
    if (!json_schema_check(json_object_get(tool, "inputSchema"), arguments, "", &err) ||
        (made &&
         !(json_schema_vet(made, "", &err) && json_schema_check(made, json_object_get(made, "default"), "", &err))) ||
        (json_text_at(arguments, "content") &&
         !content_decode(json_object_get(arguments, "content"), true, "", &bytes, &err)))
        answer_fail(&answer, "invalid_arguments", err.message, "%s", name);
    answer_set(&answer, "stdout", excerpt_make(buffer_text(&bytes), bytes.size, strlen(name), ""));
    answer_add_image(&answer, buffer_text(&bytes), bytes.size);
    exchange_progress(exchange, name);
    exchange_answer(exchange, answer_to_result(&answer));
}

static void ignore(void *context)
{
    (void)context;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static json_t *toolbox;
    if (!toolbox)
        toolbox = toolbox_load(&(struct mcp_settings){.policy = &(struct policy){.name = "fuzz"}, .makes_tools = true});
    struct recipient client = {.send = check_message};
    OWNED(protocol)
    struct protocol *protocol =
        protocol_new(&(struct protocol_hooks){toolbox, "", &client, list_tools, call_tool, ignore});
    for (size_t done = 0; done < size;) {
        OWNED(line) struct line line = {0};
        bool whole;
        done += line_take(&line, (const char *)data + done, size - done, &whole);
        client.mirrored = size % 4 ? NULL : &(struct mirrored){STATELESS_VERSION, "tools/call", "write_file"};
        protocol_take(protocol, &line, &client);
    }
    protocol_tools_changed(protocol);
    return 0;
}
