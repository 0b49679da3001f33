/* The routes that submit, list, show, cancel, retry and review jobs, and those of runs. */
#include "batch/http/routes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "batch/client/runs.h"
#include "batch/command/job_filter.h"
#include "batch/command/run_filter.h"
#include "batch/http/jobs.h"
#include "batch/http/limits.h"
#include "batch/input/upload.h"

enum { DEFAULT_LIMIT = 50 };
#define CHUNK_BYTES (64 * KIB)

/* {"jobs": [ROW...]}, a chunk at a time, since every row holds its job's output. */
struct row_stream {
    struct ids ids;
    size_t done;
    bool any;
    char *ending; /* NULL once it has been given */
};

static void row_stream_free(void *context)
{
    struct row_stream *stream = context;
    ids_cleanup(&stream->ids);
    free(stream->ending);
    free(stream);
}

static bool next_rows(struct http_call *call, void *context, struct buffer *out, struct error *err)
{
    struct row_stream *stream = context;
    while (stream->done < stream->ids.count && out->size < CHUNK_BYTES) {
        OWNED(json)
        json_t *rows = client_records(&call->caller, stream->ids.items[stream->done++], ROW_RESULT, err);
        if (!rows)
            return false;
        if (!json_array_size(rows)) /* gc has taken it */
            continue;
        buffer_add(out, stream->any ? "," : "");
        record_append_json(out, json_array_get(rows, 0));
        stream->any = true;
    }
    OWNED_MEMORY char *ending = stream->done == stream->ids.count ? TAKE(stream->ending) : NULL;
    buffer_add(out, ending ? ending : "");
    return true;
}

/* `more` is the text of further members, each after a comma. */
static bool reply_rows(struct http_call *call, const struct ids *ids, const char *more, struct error *err)
{
    struct row_stream *stream = xcalloc(1, sizeof(*stream));
    for (size_t i = 0; i < ids->count; i++)
        ids_add(&stream->ids, ids->items[i]);
    stream->ending = xasprintf("]%s}\n", more);
    http_reply_stream(call, "application/json", next_rows, stream, row_stream_free);
    buffer_add(&call->reply.body, "{\"jobs\":[");
    if (!next_rows(call, stream, &call->reply.body, err))
        return false;
    if (!stream->ending) /* it is whole, and so gets a Content-Length */
        call->reply.next = NULL;
    return true;
}

bool http_read_wait(const struct http_call *call, int64_t *wait_ms, struct error *err)
{
    *wait_ms = 0;
    return flag_duration(&call->query, "wait", wait_ms, err) &&
           (*wait_ms <= WAIT_MAX_MS || error_invalid(err, "?wait is at most %s; after that, ask for the job by its id",
                                                     duration_text(WAIT_MAX_MS).text));
}

static bool await_jobs(struct http_call *call, const struct ids *ids, int64_t wait_ms, struct error *err)
{
    return !wait_ms || http_wait(call, &(struct waiting){.ids = ids, .deadline_ms = clock_steady_ms() + wait_ms}, err);
}

bool http_reply_when_ended(struct http_call *call, const struct ids *ids, int64_t wait_ms, struct error *err)
{
    return (await_jobs(call, ids, wait_ms, err) && reply_rows(call, ids, "", err)) ||
           error_wrap(err, "the request was carried out (the first job is %" PRId64 ")", ids->items[0]);
}

static bool add_body(struct upload *upload, struct submission *submission, const struct http_call *call,
                     struct error *err)
{
    if (http_body_is(call, "multipart/form-data"))
        return error_invalid(err, "send the manifest or the tar as the body itself, as curl --data-binary @FILE does");
    if (upload_add_jobs(upload, submission, call->server->config->tmp_folder, call->body, call->body_size, err))
        return true;
    const bool one_line =
        call->body_size && !upload->root && !memchr(call->body, '\n', call->body_size) && !strchr("{[", call->body[0]);
    if (one_line && !err->code && http_body_is(call, "application/x-www-form-urlencoded")) {
        const size_t used = strlen(err->message);
        strncat(err->message, " (curl -d @FILE drops line ends; --data-binary keeps them)",
                sizeof(err->message) - used - 1);
    }
    return false;
}

/* Parsing and packing take memory, which waiting does not. */
static bool queue_body(struct http_call *call, struct receipt *out, struct error *err)
{
    TAKING_TURNS(&call->server->submission_turns);
    struct envelope envelope = *call->caller.envelope;
    const bool flags_are_valid = invocation_run_flags(&call->query, &envelope, err);
    OWNED(json) json_t *labels = envelope.labels;
    if (!flags_are_valid)
        return false;
    struct caller caller = call->caller;
    caller.envelope = &envelope;
    OWNED(submission) struct submission *submission = submission_new(&envelope);
    OWNED(upload) struct upload upload = {0};
    if (!add_body(&upload, submission, call, err))
        return false;
    return submission_finish(submission, err) && client_submit(&caller, submission, 0, out, err);
}

bool http_submit(struct http_call *call, struct error *err)
{
    int64_t wait_ms;
    OWNED(receipt) struct receipt jobs = {0};
    if (http_read_wait(call, &wait_ms, err) && queue_body(call, &jobs, err))
        return http_reply_when_ended(call, &jobs.ids, wait_ms, err);
    /* What is missing is something that the manifest names, and a 404 would blame the address. */
    return err->code == CODE_NOT_FOUND && http_reply_error(call, 400, err);
}

static bool check_scope(const struct http_call *call, const char *scope, struct error *err)
{
    if (call->caller.confined && scope && !same_text(scope, call->caller.envelope->scope))
        return error_as(err, CODE_NOT_PERMITTED, "a submit token sees only its own scope; leave out ?scope");
    return true;
}

bool http_list(struct http_call *call, struct error *err)
{
    struct job_filter filter = {0};
    OWNED(strings) struct strings labels = {0};
    OWNED(ids) struct ids ids = {0};
    int64_t limit = DEFAULT_LIMIT;
    if (!job_filter_read(&call->query, &filter, &labels, err) ||
        !flag_integer(&call->query, "limit", 1, PAGE_JOBS_MAX, &limit, err) ||
        !flag_integer(&call->query, "before", 1, INT64_MAX, &filter.before_id, err))
        return false;
    if (!check_scope(call, filter.scope, err) || !client_find(&call->caller, filter, limit + 1, &ids, err))
        return false;
    const bool more = ids.count > (size_t)limit;
    ids.count -= more;
    OWNED_MEMORY char *next = more ? xasprintf(",\"next\":%" PRId64, ids.items[limit - 1]) : xstrdup(",\"next\":null");
    return reply_rows(call, &ids, next, err);
}

bool http_show(struct http_call *call, struct error *err)
{
    int64_t wait_ms;
    if (!http_read_wait(call, &wait_ms, err) || !await_jobs(call, &(struct ids){&call->id, 1}, wait_ms, err))
        return false;
    const unsigned parts = JOB_DETAILS | (flag_given(&call->query, "review") ? JOB_FILES : 0) |
                           (flag_given(&call->query, "trace") ? JOB_WHOLE_TRACE : 0);
    json_t *job = client_job(&call->caller, call->id, parts, err);
    return job && http_reply_json(call, 200, job);
}

enum action { CANCEL, RETRY, APPROVE, REJECT };

static bool carry_out(struct http_call *call, enum action action, const char *why, struct receipt *out,
                      struct error *err)
{
    if (action == RETRY)
        return client_retry(&call->caller, &(struct ids){&call->id, 1}, flag_given(&call->query, "replay"), out, err);
    ids_add(&out->ids, call->id);
    return action == CANCEL ? client_cancel(&call->caller, &out->ids, why, err)
                            : client_review(&call->caller, &out->ids, action == APPROVE, why, err);
}

static bool act(struct http_call *call, enum action action, struct error *err)
{
    int64_t wait_ms;
    OWNED(json) json_t *body = http_body_json(call, err);
    if (!body || !http_read_wait(call, &wait_ms, err))
        return false;
    const json_t *reason = action == RETRY ? NULL : json_object_get(body, "reason");
    if (json_object_size(body) > (json_is_string(reason) || json_is_null(reason) ? 1 : 0))
        return error_invalid(err, "the body must be %s", action == RETRY ? "empty" : "empty, or {\"reason\": TEXT}");
    const char *why = json_string_length(reason) ? json_string_value(reason) : flag_text(&call->query, "reason");
    OWNED(receipt) struct receipt jobs = {0};
    if (carry_out(call, action, why, &jobs, err))
        return http_reply_when_ended(call, &jobs.ids, wait_ms, err);
    /* The request is sound, so it is the job's status that is in the way. */
    return err->kind == ERROR_INVALID && !err->code && http_reply_error(call, 409, err);
}

bool http_cancel(struct http_call *call, struct error *err)
{
    return act(call, CANCEL, err);
}

bool http_retry(struct http_call *call, struct error *err)
{
    return act(call, RETRY, err);
}

bool http_approve(struct http_call *call, struct error *err)
{
    return act(call, APPROVE, err);
}

bool http_reject(struct http_call *call, struct error *err)
{
    return act(call, REJECT, err);
}

bool http_runs(struct http_call *call, struct error *err)
{
    struct run_filter filter = {0};
    OWNED(strings) struct strings labels = {0};
    OWNED(json) json_t *runs = json_array();
    int64_t limit = DEFAULT_LIMIT;
    if (!run_filter_read(&call->query, &filter, &labels, err) ||
        !flag_integer(&call->query, "limit", 1, PAGE_JOBS_MAX, &limit, err) ||
        !flag_integer(&call->query, "before", 1, INT64_MAX, &filter.before_id, err) ||
        !check_scope(call, filter.scope, err) ||
        !client_runs(&call->caller, filter, limit + 1, record_add_to_array, runs, err))
        return false;
    const bool more = json_array_remove(runs, (size_t)limit) == 0;
    json_t *next = more ? json_object_get(json_array_get(runs, (size_t)limit - 1), "id") : json_null();
    return http_reply_json(call, 200, json_pack("{sO sO}", "runs", runs, "next", next));
}

/* Replaces `last` by the id, so that all of the request is about one run. */
static bool find_run(struct http_call *call, struct error *err)
{
    OWNED(json) json_t *run = client_run(&call->caller, call->run_id, err);
    call->run_id = json_integer_at(run, "id", 0);
    return run != NULL;
}

/* `left_out` is NULL unless the run was resumed. */
static bool reply_run(struct http_call *call, int64_t wait_ms, const struct strings *left_out, struct error *err)
{
    OWNED(ids) struct ids jobs = {0};
    if (wait_ms &&
        (!client_run_jobs(&call->caller, call->run_id, &jobs, err) || !await_jobs(call, &jobs, wait_ms, err)))
        return false;
    json_t *run = client_run(&call->caller, call->run_id, err);
    if (run && left_out)
        json_object_set_new(run, "left_out", json_from_strings(left_out));
    return run && http_reply_json(call, 200, run);
}

bool http_run(struct http_call *call, struct error *err)
{
    int64_t wait_ms;
    return http_read_wait(call, &wait_ms, err) && find_run(call, err) && reply_run(call, wait_ms, NULL, err);
}

bool http_run_resume(struct http_call *call, struct error *err)
{
    int64_t wait_ms;
    OWNED(repaired) struct repaired repaired = {0};
    return http_read_wait(call, &wait_ms, err) && find_run(call, err) &&
           client_resume(&call->caller, call->run_id, &repaired, err) &&
           reply_run(call, wait_ms, &repaired.left_out, err);
}

bool http_run_cancel(struct http_call *call, struct error *err)
{
    int64_t wait_ms;
    OWNED(ids) struct ids jobs = {0};
    if (!http_read_wait(call, &wait_ms, err) || !find_run(call, err))
        return false;
    const struct job_filter unfinished = {.run = call->run_id, .statuses = UNFINISHED_STATUSES};
    return client_find(&call->caller, unfinished, 0, &jobs, err) &&
           client_cancel(&call->caller, &jobs, flag_text(&call->query, "reason"), err) &&
           reply_run(call, wait_ms, NULL, err);
}
