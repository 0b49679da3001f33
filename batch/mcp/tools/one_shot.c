/* Tools that run one job in a fresh sandbox. */
#include <string.h>

#include "batch/mcp/report.h"
#include "batch/mcp/tools/tools.h"
#include "jobs/base/embedded.h"

EMBEDDED(sqlite_query_py)
EMBEDDED(table_file_py)
EMBEDDED(column_types_py)
EMBEDDED(spreadsheet_numbers_py)
EMBEDDED(render_graphviz_py)

/* A host path goes through the manifest, which holds it to --allow-path. An attachment's `file` would be trusted. */
static bool add_files(const struct call *call, json_t *manifest, struct attachments *attached, struct error *err)
{
    json_t *inputs = json_array(), *file;
    size_t index;
    json_object_set_new(manifest, "inputs", inputs);
    json_array_foreach (json_object_get(call->arguments, "files"), index, file) {
        const json_t *text = json_object_get(file, "text"), *base64 = json_object_get(file, "base64");
        const char *name = json_text_at(file, "name"), *path = json_text_at(file, "path");
        if (!!text + !!base64 + !!path != 1 || (!name && !path))
            return error_invalid(err, "files[%zu]: give a name and either text or base64, or else a path", index);
        const char *type = json_text_at(file, "type"), *encoding = json_text_at(file, "encoding");
        if (text && encoding)
            return error_invalid(err, "files[%zu]: encoding is for base64 and path; text is already Unicode", index);
        if (path) {
            json_array_append_new(
                inputs, json_pack("{ss ss* ss* ss*}", "path", path, "as", name, "type", type, "encoding", encoding));
            continue;
        }
        if (!attachments_add(attached, ATTACH_INPUT, name, text ? text : base64, !text, err))
            return false;
        attached->items[attached->count - 1].type = type;
        attached->items[attached->count - 1].encoding = encoding;
    }
    return true;
}

/* Every tool's job has the same preloads, so that they share the warm sandboxes. */
static bool submit_fresh(struct call *call, json_t *manifest, struct request request, int64_t *id, struct error *err)
{
    if (call->settings->preload.count)
        json_object_set_new(manifest, "preload", json_from_strings(&call->settings->preload));
    return engine_run(call->engine, manifest, request, id, err);
}

bool script_submit(struct call *call, json_t *manifest, const char *script, const json_t *request,
                   const struct attachment *attachments, size_t count, int64_t *id, struct error *err)
{
    OWNED_MEMORY char *text = json_compact(request);
    OWNED_MEMORY struct attachment *all = xcalloc(count + 1, sizeof(*all));
    for (size_t i = 0; i < count; i++)
        all[i] = attachments[i];
    all[count] = (struct attachment){.role = ATTACH_STDIN, .data = text, .size = strlen(text), .type = "json"};
    json_object_set_new(manifest, "script", json_string(script));
    const struct request made = {.attachments = all, .attachment_count = count + 1};
    return submit_fresh(call, manifest, made, id, err);
}

/* Models end on a bare expression, as in a notebook, or save a plot where it is lost with the sandbox. */
static void note_silence(struct answer *answer)
{
    const json_t *data = answer->data;
    if (same_text(json_text_at(data, "status"), status_name(STATUS_SUCCEEDED)) &&
        !json_string_length(json_object_get(data, "stdout")) && !json_array_size(json_object_get(data, "artifacts")))
        answer_note(answer, "The code printed nothing and left no file in out/. Only those come back.");
}

bool tool_execute_python(struct call *call, struct error *err)
{
    const bool session = json_is_true(json_object_get(call->arguments, "session"));
    const bool kept = session || call_text(call, "sandbox", NULL);
    OWNED(json) json_t *manifest = call_manifest(call);
    OWNED(attachments) struct attachments attached = {0};
    json_object_set(manifest, "script", json_object_get(call->arguments, "code"));
    json_object_set_new(manifest, "language", json_string("python")); /* whatever its first line says */
    if (!add_files(call, manifest, &attached, err) ||
        !attachments_add(&attached, ATTACH_STDIN, NULL, json_object_get(call->arguments, "stdin"), false, err))
        return false;
    json_t *packages = json_object_get(call->arguments, "packages");
    if (json_array_size(packages) && kept)
        return error_invalid(err, "packages are for a fresh sandbox; for a kept one, call install_package");
    if (json_array_size(packages))
        json_object_set_new(manifest, "setup", json_pack("{sO}", "pip", packages));
    if (kept && (call_integer(call, "memory_mb", 0) || json_array_size(json_object_get(manifest, "inputs"))))
        return error_invalid(
            err, "memory_mb and a file's path are for a fresh sandbox; leave them out, or sandbox and session");

    struct request request = {.attachments = attached.items,
                              .attachment_count = attached.count,
                              .step = kept ? STEP_COMMAND : STEP_NONE,
                              .session = session};
    int64_t id;
    if (!(kept ? step_submit : submit_fresh)(call, manifest, request, &id, err) || !report_when_done(call, id, err))
        return false;
    if (!session) /* where code may well only define something */
        note_silence(&call->answer);
    return true;
}

bool tool_run_sqlite_query(struct call *call, struct error *err)
{
    OWNED(json) json_t *manifest = call_manifest(call);
    OWNED(attachments) struct attachments attached = {0};
    OWNED(json)
    json_t *request = json_pack("{ss sI}", "query", call_text(call, "query", ""), "max_rows",
                                (json_int_t)call_integer(call, "max_rows", 100));
    const char *const modules[][2] = {{"table_file.py", embedded_table_file_py},
                                      {"column_types.py", embedded_column_types_py},
                                      {"spreadsheet_numbers.py", embedded_spreadsheet_numbers_py}};
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        OWNED(json) json_t *source = json_string(modules[i][1]);
        if (!attachments_add(&attached, ATTACH_CODE, modules[i][0], source, false, err))
            return false;
    }
    int64_t id;
    return add_files(call, manifest, &attached, err) &&
           attachments_add(&attached, ATTACH_INPUT, "data.csv", json_object_get(call->arguments, "csv"), false, err) &&
           script_submit(call, manifest, embedded_sqlite_query_py, request, attached.items, attached.count, &id, err) &&
           report_when_done(call, id, err);
}

bool tool_render_graphviz(struct call *call, struct error *err)
{
    OWNED(json) json_t *manifest = call_manifest(call);
    OWNED(json)
    json_t *request = json_pack("{ss ss ss}", "dot", call_text(call, "dot", ""), "format",
                                call_text(call, "format", "png"), "layout", call_text(call, "layout", "dot"));
    int64_t id;
    return script_submit(call, manifest, embedded_render_graphviz_py, request, NULL, 0, &id, err) &&
           report_when_done(call, id, err);
}
