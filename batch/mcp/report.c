#include "batch/mcp/report.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "batch/mcp/excerpt.h"
#include "batch/mcp/remedy.h"
#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "jobs/result/picture.h"

enum { RESULT_BYTES_MAX = OUTPUT_BYTES_MAX * 4 / 5, LISTING_BYTES_MAX = 2000, FINDINGS_MAX = 5, WARNINGS_MAX = 25 };

static const char *const stream_names[] = {"stdout", "stderr"};

static void add_stream(struct answer *answer, const json_t *record, const char *name, const struct buffer *stream,
                       size_t room)
{
    const char *data = buffer_text(stream);
    OWNED_MEMORY char *how = xasprintf("call read_artifact with job_id %" PRId64 ", stream \"%s\" and that offset",
                                       json_integer_at(record, "id", 0), name);
    json_t *text = excerpt_make(data, stream->size, room, how);
    answer_set(answer, name, text);
    if (stream->size)
        answer_say(answer, "--- %s ---\n%s", name, json_string_value(text));

    OWNED_MEMORY char *cut_key = xasprintf("%s_cut_bytes", name);
    OWNED_MEMORY char *dropped_key = xasprintf("%s_truncated", name);
    OWNED_MEMORY char *total_key = xasprintf("%s_bytes", name);
    size_t cut_bytes = excerpt_cut(data, stream->size, room).size;
    answer_set(answer, cut_key, cut_bytes ? json_integer((json_int_t)cut_bytes) : NULL);
    if (json_integer_at(record, dropped_key, 0))
        answer_note(answer,
                    "The job wrote %" PRId64 " bytes to %s, more than is stored. Write large output to a file in out/.",
                    json_integer_at(record, total_key, 0), name);
    else if (!text_is_valid(data, stream->size))
        answer_note(answer,
                    "%s is not all text, and shows U+FFFD for other bytes. read_artifact with stream \"%s\" gives "
                    "them in base64.",
                    name, name);
}

/* Says how much of the room it took. */
static size_t add_result(struct answer *answer, json_t *result)
{
    if (!result || json_is_null(result))
        return 0;
    OWNED(buffer) struct buffer text = {0};
    record_append_json(&text, result);
    if (text.size > RESULT_BYTES_MAX) {
        answer_note(answer, "The result has %zu bytes, too many to show. Call read_artifact with path \"result.json\".",
                    text.size);
        return 0;
    }
    answer_set(answer, "result", json_incref(result));
    answer_say(answer, "--- result ---\n%s", text.data);
    return text.size;
}

/* Each stream gets half the room, and what the other leaves. */
static void add_output(struct answer *answer, const json_t *record, const struct buffer streams[2])
{
    size_t room = OUTPUT_BYTES_MAX - add_result(answer, json_object_get(record, "result"));
    for (size_t i = 0; i < 2; i++)
        add_stream(answer, record, stream_names[i], &streams[i],
                   room - (size_t)min64((int64_t)streams[1 - i].size, (int64_t)room / 2));
}

static bool is_named_as_image(const char *path)
{
    static const char *const endings[] = {".png", ".jpg", ".jpeg", ".gif", ".webp"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

static bool add_images(struct call *call, const struct stored_artifacts *artifacts, struct error *err)
{
    size_t left_out = 0, opened = 0;
    for (const struct stored_artifact *file = artifacts->items; file < artifacts->items + artifacts->count; file++) {
        if (!is_named_as_image(file->path))
            continue;
        if (!answer_has_room_for_image(&call->answer, file->size_bytes) || ++opened > 2 * IMAGES_MAX) {
            left_out++;
            continue;
        }
        OWNED(buffer) struct buffer content = {0};
        if (!client_read_artifact(&call->engine->caller, file, sink_to_buffer, &content, err))
            return false;
        if (answer_add_image(&call->answer, buffer_text(&content), content.size))
            answer_say(&call->answer, "Image %zu is %.200s", json_array_size(call->answer.images), file->path);
        else
            left_out += picture_is_oversized(buffer_text(&content), content.size);
    }
    if (left_out)
        answer_note(&call->answer,
                    "Images not shown: %zu. An answer holds %d, of %d pixels a side, %d bytes each and %d in all. The "
                    "others stay artifacts: fetch one with read_artifact, or draw it smaller.",
                    left_out, IMAGES_MAX, PICTURE_PIXELS_MAX, IMAGE_BYTES_MAX, IMAGES_BYTES_MAX);
    return true;
}

static bool add_artifacts(struct call *call, int64_t id, struct error *err)
{
    struct answer *answer = &call->answer;
    OWNED(stored_artifacts) struct stored_artifacts artifacts = {0};
    if (!client_artifacts(&call->engine->caller, id, 0, &artifacts, err))
        return false;
    json_t *list = json_array();
    answer_set(answer, "artifacts", list);
    if (artifacts.count)
        answer_say(answer, "--- artifacts, for read_artifact ---");
    for (size_t i = 0, used = 0; i < artifacts.count && used < LISTING_BYTES_MAX; i++) {
        const struct stored_artifact *file = &artifacts.items[i];
        json_array_append_new(list, json_pack("{ss sI}", "path", file->path, "size", (json_int_t)file->size_bytes));
        answer_say(answer, "%s (%" PRId64 " bytes)", file->path, file->size_bytes);
        used += strlen(file->path) + 24;
    }
    if (json_array_size(list) < artifacts.count)
        answer_note(answer,
                    "%zu more artifacts are not listed. query_results has them: SELECT path, size FROM artifacts "
                    "WHERE job_id = %" PRId64,
                    artifacts.count - json_array_size(list), id);
    return add_images(call, &artifacts, err);
}

bool report_findings(struct call *call, int64_t id, struct error *err)
{
    OWNED(json) json_t *findings = client_records(&call->engine->caller, id, ROWS_FINDINGS, err);
    size_t count = json_array_size(findings), index, shown = 0;
    json_t *finding;
    json_array_foreach (findings, index, finding) {
        /* A warning or a change can be why a result is wrong. */
        const char *action = json_text_at(finding, "action");
        if (shown >= (same_text(action, "warned") || finding_is_change(action) ? WARNINGS_MAX : FINDINGS_MAX))
            continue;
        shown++;
        answer_note(&call->answer, "%.100s (%s, %s): %.300s", json_text_at(finding, "source"),
                    json_text_at(finding, "kind"), json_text_at(finding, "action"), json_text_at(finding, "detail"));
    }
    if (count > shown)
        answer_note(&call->answer, "%zu more such notes are in query_results's findings.", count - shown);
    return findings != NULL;
}

static void add_status(struct answer *answer, const struct job_state *job, const json_t *record)
{
    static const char *const columns[] = {"exit_code", "signal", "run_ms", "start_mode"};
    answer_set(answer, "job_id", json_integer(job->id));
    answer_set(answer, "status", json_string(status_name(job->status)));
    answer_set(answer, "reason", json_lossy_text(job->reason));
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        answer_set(answer, columns[i], json_incref(json_object_get(record, columns[i])));
    answer_say(answer, "Job %" PRId64 ": %s%s%s", job->id, status_name(job->status),
               job->run_ms == UNMEASURED ? "" : " after ",
               job->run_ms == UNMEASURED ? "" : duration_text(job->run_ms).text);
    if (job->status == STATUS_QUEUED || job->status == STATUS_RUNNING)
        answer_note(answer,
                    "The job has not finished%s%s. Call get_job with job_id %" PRId64 " and wait_seconds for its "
                    "result, or cancel_job to stop it.",
                    job->reason ? ": " : "", job->reason ? job->reason : "", job->id);
}

bool report_job(struct call *call, const struct job_state *job, struct error *err)
{
    OWNED(outputs) struct outputs outputs = {0};
    OWNED(json) json_t *record = client_job(&call->engine->caller, job->id, JOB_ROW_ONLY, err);
    if (!record || !client_output(&call->engine->caller, job, &outputs, err))
        return false;
    add_status(&call->answer, job, record);
    add_output(&call->answer, record, outputs.both);
    return add_artifacts(call, job->id, err) && report_findings(call, job->id, err) &&
           remedy_add(call, job, record, err);
}

bool report_when_done(struct call *call, int64_t id, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    return call_wait(call, id, WAIT_FOR_OWN, NEVER_MS, &job, err) && report_job(call, &job, err);
}
