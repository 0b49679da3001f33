/* Turns a job that has ended into the reply of /run_code. */
#include <signal.h>
#include <string.h>

#include "batch/http/run_code.h"
#include "jobs/base/clock.h"
#include "jobs/base/text.h"
#include "jobs/result/events.h"
#include "jobs/result/outcome.h"

static const char *const streams[] = {"stdout", "stderr"};

/* All that the reply is made of. */
struct ending {
    struct job_state job;
    json_t *row;
    struct outputs output;
    size_t compiler_bytes[2]; /* at the start of each stream */
};

static void ending_cleanup(struct ending *ending)
{
    job_state_cleanup(&ending->job);
    json_decref(ending->row);
    outputs_cleanup(&ending->output);
}

static json_t *reply_new(const char *status, const char *message)
{
    return json_pack("{ss so sn sn sn s{}}", "status", status, "message", json_lossy_text(message), "compile_result",
                     "run_result", "executor_pod_name", "files");
}

json_t *run_code_fault(const char *message)
{
    return reply_new("SandboxError", message);
}

static bool has_reason(const struct job_state *job, enum reason reason)
{
    return same_text(job->reason_code, reason_name(reason));
}

/* A trainer punishes the program for all but a SandboxError, so a compiler that is missing must be one. A command
 * that the program itself could not run is the program's doing, and its shell has said so on stderr. */
static bool is_programs_doing(const struct ending *ending, bool ran)
{
    const struct job_state *job = &ending->job;
    if (has_reason(job, REASON_COMMAND_NOT_FOUND) || has_reason(job, REASON_NOT_EXECUTABLE))
        return ran && ending->output.both[1].size;
    return job->status == STATUS_SUCCEEDED || job->status == STATUS_TIMEOUT || job->status == STATUS_OOM ||
           has_reason(job, REASON_EXIT_CODE) || has_reason(job, REASON_SIGNAL) ||
           has_reason(job, REASON_COMPILE_FAILED) || has_reason(job, REASON_SANDBOX_DIED);
}

static int64_t stream_number(const struct ending *ending, size_t stream, const char *suffix)
{
    OWNED_MEMORY char *column = xasprintf("%s_%s", streams[stream], suffix);
    return json_integer_at(ending->row, column, 0);
}

/* Of a stream that was cut, each half is intact. */
static size_t compiler_share(const struct ending *ending, size_t stream, int64_t wrote_bytes)
{
    const int64_t kept_bytes = (int64_t)ending->output.both[stream].size;
    if (wrote_bytes <= kept_bytes / 2 || !stream_number(ending, stream, "truncated"))
        return (size_t)min64(wrote_bytes, kept_bytes);
    return (size_t)(kept_bytes - min64(max64(stream_number(ending, stream, "bytes") - wrote_bytes, 0), kept_bytes / 2));
}

static bool find_compiler_output(const struct caller *caller, struct ending *ending, struct error *err)
{
    OWNED(json) json_t *events = client_records(caller, ending->job.id, ROWS_EVENTS, err);
    size_t index;
    json_t *event;
    json_array_foreach (events, index, event) {
        if (!same_text(json_text_at(event, "kind"), EVENT_COMPILED) ||
            json_integer_at(event, "attempt", 0) != ending->job.attempt)
            continue;
        OWNED(json) json_t *sizes = json_loads(json_text_at(event, "detail"), 0, NULL);
        for (size_t i = 0; i < COUNT_OF(streams); i++)
            ending->compiler_bytes[i] = compiler_share(ending, i, json_integer_at(sizes, streams[i], 0));
    }
    return events != NULL;
}

/* As Python's subprocess gives it. */
static json_t *return_code(const struct job_state *job)
{
    if (job->status == STATUS_TIMEOUT)
        return json_null();
    if (job->status == STATUS_OOM || has_reason(job, REASON_SANDBOX_DIED))
        return json_integer(-SIGKILL);
    return json_integer(job->signal ? -job->signal : job->exit_code);
}

/* Bytes that are not UTF-8 are replaced, but a NUL is kept. */
static json_t *output_text(const char *data, size_t size)
{
    OWNED(buffer) struct buffer text = {0};
    for (size_t at = 0; at < size; at++) {
        const size_t length = strnlen(data + at, size - at);
        text_append_valid(&text, data + at, length);
        at += length;
        if (at < size)
            buffer_append(&text, "", 1);
    }
    return json_stringn_nocheck(buffer_text(&text), text.size);
}

/* Of the compiler or of the program. `last` is for the one with which the job ended. */
static json_t *command_result(const struct ending *ending, bool compiler, bool last)
{
    const int64_t time_ms = json_integer_at(ending->row, compiler ? "compile_ms" : "run_ms", 0);
    json_t *result =
        json_pack("{ss sf so}", "status",
                  last && ending->job.status == STATUS_TIMEOUT ? "TimeLimitExceeded" : "Finished", "execution_time",
                  (double)time_ms / SECOND_MS, "return_code", last ? return_code(&ending->job) : json_integer(0));
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        const struct buffer *all = &ending->output.both[i];
        const size_t from = compiler ? 0 : ending->compiler_bytes[i], to = last ? all->size : ending->compiler_bytes[i];
        json_object_set_new(result, streams[i], output_text(buffer_text(all) + from, to - from));
    }
    return result;
}

static bool add_files(const struct caller *caller, int64_t id, const json_t *names, json_t *files, struct error *err)
{
    OWNED(stored_artifacts) struct stored_artifacts found = {0};
    if (json_array_size(names) && !client_artifacts(caller, id, 0, &found, err))
        return false;
    for (const struct stored_artifact *file = found.items; file < found.items + found.count; file++) {
        OWNED(buffer) struct buffer bytes = {0};
        if (!client_read_artifact(caller, file, sink_to_buffer, &bytes, err))
            return false;
        OWNED(json) json_t *content = record_bytes(buffer_text(&bytes), bytes.size);
        for (size_t i = 0; i < json_array_size(names); i++) {
            const json_t *name = json_array_get(names, i);
            OWNED_MEMORY char *path = run_code_fetched_path(name);
            OWNED_MEMORY char *kept_as =
                path ? xasprintf("%s%s", *path == '/' ? ABSOLUTE_ARTIFACTS_FOLDER : "", path) : NULL;
            if (same_text(kept_as, file->path))
                json_object_set(files, json_string_value(name), content);
        }
    }
    return true;
}

/* What the results cannot show. */
static const char *remark(const struct ending *ending)
{
    if (ending->job.status == STATUS_OOM || has_reason(&ending->job, REASON_SANDBOX_DIED))
        return ending->job.reason;
    return stream_number(ending, 0, "truncated") || stream_number(ending, 1, "truncated")
               ? "the output passed the policy's limit, and its middle is left out"
               : "";
}

json_t *run_code_reply(const struct caller *caller, int64_t id, const json_t *fetch_files, struct error *err)
{
    OWNED(ending) struct ending ending = {0};
    if (!client_job_state(caller, id, &ending.job, err))
        return NULL;
    const char *reason = ending.job.reason ? ending.job.reason : status_name(ending.job.status);
    if (ending.job.status == STATUS_ERROR || ending.job.status == STATUS_INTERRUPTED) {
        error_transient(err, "%s", reason);
        return NULL;
    }
    if (!ending.job.attempt)
        return run_code_fault(reason);
    if (!(ending.row = client_job(caller, id, JOB_ROW_ONLY, err)) ||
        !client_output(caller, &ending.job, &ending.output, err))
        return NULL;

    const bool compiled = json_is_integer(json_object_get(ending.row, "compile_ms"));
    const bool ran = !compiled || ending.job.run_ms != UNMEASURED;
    if (!is_programs_doing(&ending, ran))
        return run_code_fault(reason);
    if (compiled && ran && !find_compiler_output(caller, &ending, err))
        return NULL;
    OWNED(json)
    json_t *reply = reply_new(ending.job.status == STATUS_SUCCEEDED ? "Success" : "Failed", remark(&ending));
    if (compiled)
        json_object_set_new(reply, "compile_result", command_result(&ending, true, !ran));
    if (ran)
        json_object_set_new(reply, "run_result", command_result(&ending, false, true));
    return add_files(caller, id, fetch_files, json_object_get(reply, "files"), err) ? TAKE(reply) : NULL;
}
