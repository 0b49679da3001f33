/* Tools that submit manifests and read what became of jobs, all within the server's scope. */
#include <inttypes.h>
#include <string.h>

#include "batch/mcp/excerpt.h"
#include "batch/mcp/page.h"
#include "batch/mcp/remedy.h"
#include "batch/mcp/report.h"
#include "batch/mcp/tools/tools.h"
#include "batch/output/notice.h"
#include "jobs/base/clock.h"

#define CANCEL_WAIT_MS (10 * SECOND_MS)

/* Lists as many of the jobs as fit. */
static bool add_summaries(struct call *call, const struct ids *ids, size_t *listed, struct error *err)
{
    struct answer *answer = &call->answer;
    json_t *jobs = json_array();
    answer_set(answer, "jobs", jobs);
    for (*listed = 0; *listed < ids->count && answer->text.size < OUTPUT_BYTES_MAX; ++*listed) {
        OWNED(json) json_t *rows = client_records(&call->engine->caller, ids->items[*listed], ROW_SUMMARY, err);
        if (!rows)
            return false;
        if (json_array_extend(jobs, rows) == 0 && json_array_size(rows))
            answer_say_json(answer, "", json_array_get(rows, 0));
    }
    return true;
}

/* A job that is held or was rejected will not run, which the model must not overlook among the others. */
static bool fail_for_obstacle(struct call *call, const struct ids *ids, struct error *err)
{
    const struct caller *caller = &call->engine->caller;
    OWNED(ids) struct ids stuck = {0};
    const struct job_filter filter = {.statuses = 1U << STATUS_HELD | 1U << STATUS_REJECTED, .ids = ids};
    if (!client_find(caller, filter, 1, &stuck, err))
        return false;
    OWNED(job_state) struct job_state job = {0};
    return !stuck.count || (client_job_state(caller, stuck.items[0], &job, err) && remedy_add(call, &job, NULL, err));
}

static bool submit(struct call *call, struct receipt *jobs, struct error *err)
{
    const struct mcp_settings *settings = call->settings;
    const json_t *manifest = json_object_get(call->arguments, "manifest");
    OWNED_MEMORY char *json = json_is_string(manifest) ? NULL : json_compact(manifest);
    OWNED(submission) struct submission *submission = submission_new(&settings->envelope);
    if (!submission_add_text(submission, "manifest", settings->folder, json ? json : json_string_value(manifest),
                             json ? strlen(json) : json_string_length(manifest), err) ||
        !submission_finish(submission, err) || !client_submit(&call->engine->caller, submission, 0, jobs, err))
        return false;
    /* The answer lists only the first job's findings. */
    OWNED(findings) struct findings findings = {0};
    submission_findings(submission, &findings);
    OWNED_MEMORY char *changes = changes_describe(&findings);
    if (changes && jobs->ids.count > 1)
        answer_note(&call->answer, "Packing %s.", changes);
    return true;
}

bool tool_submit_job(struct call *call, struct error *err)
{
    OWNED(receipt) struct receipt jobs = {0};
    if (!submit(call, &jobs, err))
        return false;
    const struct ids ids = jobs.ids;
    struct answer *answer = &call->answer;
    answer_set(answer, "job_id", json_integer(ids.items[0]));
    answer_set(answer, "count", json_integer((json_int_t)ids.count));
    answer_say(answer, "Submitted %zu job%s. Call get_job with wait_seconds for a result.", ids.count,
               ids.count == 1 ? "" : "s");
    size_t listed;
    if (!add_summaries(call, &ids, &listed, err) || !report_findings(call, ids.items[0], err) ||
        !fail_for_obstacle(call, &ids, err))
        return false;
    if (listed < ids.count)
        answer_note(answer, "%zu more jobs are not listed; the last has id %" PRId64 ".", ids.count - listed,
                    ids.items[ids.count - 1]);
    if (!engine_attend_queue(call->engine, err))
        answer_note(answer, "The jobs are queued, but this server cannot run them: %s", err->message);
    return true;
}

bool tool_get_job(struct call *call, struct error *err)
{
    int64_t id;
    OWNED(job_state) struct job_state job = {0};
    return call_job_id(call, &id, err) && engine_attend_queue(call->engine, err) &&
           call_wait(call, id, WAIT_FOR_OTHER, call_integer(call, "wait_seconds", 0) * SECOND_MS, &job, err) &&
           report_job(call, &job, err);
}

bool tool_list_jobs(struct call *call, struct error *err)
{
    struct job_filter filter = {.name = call_text(call, "name", NULL)};
    enum status status;
    if (status_parse(call_text(call, "status", ""), &status))
        filter.statuses = 1U << status;
    size_t offset = (size_t)call_integer(call, "offset", 0), limit = (size_t)call_integer(call, "limit", 20), listed;
    OWNED(ids) struct ids found = {0};
    if (!engine_attend_queue(call->engine, err) ||
        !client_find(&call->engine->caller, filter, (int64_t)(offset + limit + 1), &found, err))
        return false;
    OWNED(ids) struct ids page = {0};
    for (size_t i = offset; i < found.count && page.count < limit; i++)
        ids_add(&page, found.items[i]);
    if (!add_summaries(call, &page, &listed, err))
        return false;
    if (!listed)
        answer_say(&call->answer, "There are no such jobs.");
    if (offset + listed < found.count) {
        answer_set(&call->answer, "next_offset", json_integer((json_int_t)offset + (json_int_t)listed));
        answer_note(&call->answer, "There are older jobs. Call list_jobs again with offset %zu.", offset + listed);
    }
    return true;
}

bool tool_cancel_job(struct call *call, struct error *err)
{
    int64_t id;
    OWNED(job_state) struct job_state job = {0};
    if (!call_job_id(call, &id, err) || !client_cancel(&call->engine->caller, &(struct ids){&id, 1}, NULL, err) ||
        !call_wait(call, id, WAIT_FOR_OTHER, CANCEL_WAIT_MS, &job, err))
        return false;
    answer_set(&call->answer, "job_id", json_integer(id));
    answer_set(&call->answer, "status", json_string(status_name(job.status)));
    answer_say(&call->answer, "Job %" PRId64 ": %s%s", id, status_name(job.status),
               job.status == STATUS_CANCELLED ? ""
               : status_is_final(job.status)  ? " (it had already ended)"
                                              : " (it is being stopped)");
    return true;
}

static bool read_stream(struct call *call, const struct job_state *job, const char *name, struct error *err)
{
    OWNED(outputs) struct outputs output = {0};
    const struct buffer *stream = &output.both[same_text(name, "stderr")];
    return client_output(&call->engine->caller, job, &output, err) &&
           page_of_bytes(call, buffer_text(stream), stream->size, err);
}

bool tool_read_artifact(struct call *call, struct error *err)
{
    const char *path = call_text(call, "path", NULL), *stream = call_text(call, "stream", NULL);
    if (!path == !stream)
        return error_invalid(err, "give either path, for a file, or stream, for the job's output");
    int64_t id;
    OWNED(job_state) struct job_state job = {0};
    if (!call_job_id(call, &id, err) || !client_job_state(&call->engine->caller, id, &job, err))
        return false;
    answer_set(&call->answer, "job_id", json_integer(id));
    if (stream)
        return read_stream(call, &job, stream, err);

    OWNED(stored_artifacts) struct stored_artifacts artifacts = {0};
    if (!client_artifacts(&call->engine->caller, id, 0, &artifacts, err))
        return false;
    const struct stored_artifact *artifact = artifact_at(&artifacts, path);
    if (!artifact && (starts_with(path, "/workspace/out/") || starts_with(path, "out/"))) /* as the job wrote it */
        artifact = artifact_at(&artifacts, strstr(path, "out/") + strlen("out/"));
    return artifact
               ? page_of_artifact(call, artifact, err)
               : error_as(err, CODE_NOT_FOUND, "job %" PRId64 " (%s) has no artifact \"%.200s\"; get_job lists its %zu",
                          id, status_name(job.status), path, artifacts.count);
}

bool tool_query_results(struct call *call, struct error *err)
{
    OWNED(json)
    json_t *table =
        query_apart(&call->settings->envelope, call_text(call, "query", ""), call_integer(call, "max_rows", 100), err);
    if (!table)
        return false;
    struct answer *answer = &call->answer;
    const json_t *rows = json_object_get(table, "rows");
    json_object_update(answer->data, table);
    answer_say_json(answer, "Columns: ", json_object_get(table, "columns"));
    for (size_t i = 0; i < json_array_size(rows); i++)
        answer_say_json(answer, "", json_array_get(rows, i));
    if (json_is_true(json_object_get(table, "truncated")))
        answer_note(answer,
                    "Only the first %zu rows fit. Select fewer columns, aggregate, or go on with LIMIT and OFFSET.",
                    json_array_size(rows));
    return true;
}
