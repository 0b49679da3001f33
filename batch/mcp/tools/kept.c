/* Tools whose jobs are steps in a kept sandbox. */
#include <inttypes.h>
#include <string.h>

#include "batch/input/json_schema.h"
#include "batch/mcp/excerpt.h"
#include "batch/mcp/page.h"
#include "batch/mcp/report.h"
#include "batch/mcp/tools/tools.h"
#include "jobs/base/clock.h"
#include "jobs/base/embedded.h"
#include "jobs/manifest/install.h"

EMBEDDED(list_files_py)

/* Where pip and npm put a package's programs. Only the shell knows the image's own PATH. */
#define WITH_PACKAGES "PATH=$HOME/.local/bin:/workspace/node_modules/.bin:$PATH; "
#define INSTALL_TIMEOUT_MS (10 * MINUTE_MS)

static const char *sandbox_name(const struct call *call)
{
    return call_text(call, "sandbox", "default");
}

bool step_submit(struct call *call, json_t *manifest, struct request step, int64_t *id, struct error *err)
{
    OWNED(buffer) struct buffer lost = {0};
    bool submitted = engine_step(call->engine, sandbox_name(call), manifest, step, id, &lost, err);
    if (lost.size)
        answer_note(&call->answer,
                    "This is a new, empty sandbox. The earlier one is gone with its files and packages: %s", lost.data);
    if (submitted)
        answer_set(&call->answer, "job_id", json_integer(*id));
    return submitted;
}

/* For a tool that has an answer of its own. If the step has not succeeded, it is reported as any job is. */
static bool step_through(struct call *call, json_t *manifest, struct request step, struct job_state *job,
                         struct error *err)
{
    int64_t id;
    return step_submit(call, manifest, step, &id, err) && call_wait(call, id, WAIT_FOR_OWN, NEVER_MS, job, err) &&
           (job->status == STATUS_SUCCEEDED ? report_findings(call, id, err) : report_job(call, job, err));
}

bool tool_run_command(struct call *call, struct error *err)
{
    OWNED(json) json_t *manifest = call_manifest(call);
    bool has_packages = engine_has_packages(call->engine, sandbox_name(call), false);
    json_object_set_new(manifest, "command",
                        json_sprintf("%s%s", has_packages ? WITH_PACKAGES : "", call_text(call, "command", "")));
    const json_t *input = json_object_get(call->arguments, "stdin");
    struct attachment attachment = {
        .role = ATTACH_STDIN, .data = json_string_value(input), .size = json_string_length(input)};
    struct request step = {.step = STEP_COMMAND,
                           .attachments = &attachment,
                           .attachment_count = input != NULL,
                           .keeps_processes = json_is_true(json_object_get(call->arguments, "keep_processes"))};
    int64_t id;
    return step_submit(call, manifest, step, &id, err) && report_when_done(call, id, err);
}

bool tool_write_file(struct call *call, struct error *err)
{
    const char *path = call_text(call, "path", "");
    OWNED(buffer) struct buffer content = {0};
    if (!content_decode(json_object_get(call->arguments, "content"),
                        same_text(call_text(call, "encoding", NULL), "base64"), "content", &content, err))
        return false;
    struct attachment file = {.role = ATTACH_CODE,
                              .path = path,
                              .data = buffer_text(&content),
                              .size = content.size,
                              .anywhere = true,
                              .executable = json_is_true(json_object_get(call->arguments, "executable"))};
    OWNED(json) json_t *manifest = call_manifest(call);
    OWNED(job_state) struct job_state job = {0};
    if (!step_through(call, manifest, (struct request){.step = STEP_PUT, .attachments = &file, .attachment_count = 1},
                      &job, err))
        return false;
    if (job.status == STATUS_SUCCEEDED) {
        answer_set(&call->answer, "size", json_integer((json_int_t)content.size));
        answer_say(&call->answer, "Wrote %zu bytes to %s", content.size, path);
    }
    return true;
}

bool tool_read_file(struct call *call, struct error *err)
{
    const char *path = call_text(call, "path", "");
    OWNED(json) json_t *manifest = call_manifest(call);
    OWNED(job_state) struct job_state job = {0};
    OWNED(stored_artifacts) struct stored_artifacts found = {0};
    if (!step_through(call, manifest, (struct request){.step = STEP_GET, .step_path = path, .step_file_only = true},
                      &job, err))
        return false;
    if (job.status != STATUS_SUCCEEDED)
        return true;
    if (!client_artifacts(&call->engine->caller, job.id, 0, &found, err))
        return false;
    if (found.count != 1)
        return error_invalid(err, "\"%.200s\" is not a regular file; list_files shows what a folder holds", path);
    return page_of_artifact(call, found.items, err);
}

/* Whatever ran in the sandbox before may have changed what the script prints, so the listing is checked. */
static bool add_listing(struct call *call, const struct buffer *printed, struct error *err)
{
    const json_t *definition = json_object_get(json_object_get(call->toolbox, "tools"), call->name);
    OWNED(json) json_t *all = printed->size <= OUTPUT_BYTES_MAX ? json_loads(buffer_text(printed), 0, NULL) : NULL;
    OWNED(json)
    json_t *listing = json_pack("{sO sO}", "entries", json_object_get(all, "entries"), "truncated",
                                json_object_get(all, "truncated"));
    if (!listing || !json_schema_check(json_object_get(definition, "outputSchema"), listing, "", err))
        return error_invalid(err, "the sandbox gave no valid listing; try run_command with ls");
    json_object_update(call->answer.data, listing);

    size_t index;
    json_t *entry, *entries = json_object_get(listing, "entries");
    json_array_foreach (entries, index, entry) {
        if (same_text(json_text_at(entry, "type"), "file"))
            answer_say(&call->answer, "%s (%" PRId64 " bytes)", json_text_at(entry, "path"),
                       json_integer_at(entry, "size", 0));
        else
            answer_say(&call->answer, "%s (%s)", json_text_at(entry, "path"), json_text_at(entry, "type"));
    }
    if (!json_array_size(entries))
        answer_say(&call->answer, "The folder is empty.");
    if (json_is_true(json_object_get(listing, "truncated")))
        answer_note(&call->answer, "There are more entries. List a folder further down, or use run_command with find.");
    return true;
}

bool tool_list_files(struct call *call, struct error *err)
{
    OWNED(json) json_t *manifest = call_manifest(call);
    json_object_set_new(manifest, "command",
                        json_pack("[ssssso]", "python3", "-IS", "-c", embedded_list_files_py,
                                  call_text(call, "path", "."),
                                  json_sprintf("%" PRId64, call_integer(call, "depth", 2))));
    OWNED(job_state) struct job_state job = {0};
    if (!step_through(call, manifest, (struct request){.step = STEP_COMMAND}, &job, err))
        return false;
    OWNED(outputs) struct outputs output = {0};
    return job.status != STATUS_SUCCEEDED ||
           (client_output(&call->engine->caller, &job, &output, err) && add_listing(call, &output.both[0], err));
}

/* Asks the manager for its index's hosts. The sandbox could answer anything, but the policy bounds them as it does
 * allow_hosts. Leaves *hosts NULL if the step did not succeed, which is then the call's answer. */
static bool locate_index(struct call *call, const json_t *installer, json_t **hosts, struct error *err)
{
    OWNED(json) json_t *manifest = call_manifest(call);
    json_object_set_new(manifest, "command", json_copy(json_object_get(installer, "locate")));
    json_object_del(manifest, "network");
    OWNED(job_state) struct job_state job = {0};
    OWNED(outputs) struct outputs output = {0};
    if (!step_through(call, manifest, (struct request){.step = STEP_COMMAND}, &job, err))
        return false;
    if (job.status != STATUS_SUCCEEDED)
        return true;
    if (!client_output(&call->engine->caller, &job, &output, err))
        return false;
    *hosts = json_array();
    OWNED_MEMORY char *words = xstrndup(buffer_text(&output.both[0]), 1024);
    char *rest = NULL;
    for (const char *word = strtok_r(words, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest))
        json_array_append_new(*hosts, json_lossy_text(word));
    return true;
}

bool tool_install_package(struct call *call, struct error *err)
{
    json_t *installers = call->settings->installers;
    const json_t *installer =
        json_object_get(installers, call_text(call, "manager", json_object_iter_key(json_object_iter(installers))));
    OWNED(json) json_t *hosts = json_copy(json_object_get(installer, "hosts"));
    if (!hosts && !locate_index(call, installer, &hosts, err))
        return false;
    if (!hosts)
        return true;
    OWNED(buffer) struct buffer script = {0};
    OWNED(strings) struct strings packages = {0};
    if (!install_script_begin(&script, call->settings->envelope.package_indexes, NULL, err))
        return false;
    json_to_strings(json_object_get(call->arguments, "packages"), &packages);
    install_script_add(&script, json_text_at(installer, "call"), &packages);
    json_array_extend(hosts, json_object_get(call->arguments, "allow_hosts"));

    OWNED(json) json_t *manifest = call_manifest(call);
    json_object_set_new(manifest, "command", json_string(script.data));
    json_object_set_new(manifest, "network", json_pack("{sO}", "allow", hosts));
    int64_t timeout_ms = min64(INSTALL_TIMEOUT_MS, call->settings->policy->max.timeout_ms);
    json_object_update_missing_new(json_object_get(manifest, "limits"),
                                   json_pack("{ss}", "timeout", duration_text(timeout_ms).text));
    int64_t id;
    if (!step_submit(call, manifest, (struct request){.step = STEP_COMMAND}, &id, err))
        return false;
    engine_has_packages(call->engine, sandbox_name(call), true);
    return report_when_done(call, id, err);
}

bool tool_close_sandbox(struct call *call, struct error *err)
{
    bool was_open;
    if (!engine_close_sandbox(call->engine, sandbox_name(call), &was_open, err))
        return false;
    answer_set(&call->answer, "closed", json_boolean(was_open));
    answer_say(&call->answer, "Sandbox %s %s", sandbox_name(call), was_open ? "is closed." : "was not open.");
    return true;
}
