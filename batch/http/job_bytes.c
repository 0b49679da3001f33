/* The routes that stream a job's output and artifacts. A browser never shows them as a page: logs are plain text, an
 * artifact is a download, and http_reply_finish forbids sniffing and scripts. */
#include "batch/http/routes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "batch/http/blob_reply.h"
#include "jobs/base/clock.h"

#define OUTPUT_EVERY_MS 100

struct log_stream {
    const struct caller *caller;
    bool wanted[2];
    struct output_position sent;
    bool job_ended;
    struct buffer *out;
};

static bool add_output(void *context, const struct job_state *job, const struct buffer both[2], int64_t retry,
                       struct error *err)
{
    (void)job, (void)retry, (void)err;
    struct log_stream *stream = context;
    for (size_t i = 0; i < 2; i++)
        if (stream->wanted[i])
            buffer_append(stream->out, buffer_text(&both[i]), both[i].size);
    return true;
}

static bool watch_output(struct waiting *waiting, const struct job_state *job, struct error *err)
{
    struct log_stream *stream = waiting->context;
    if (!client_follow_output(stream->caller, job, &stream->sent, add_output, stream, err))
        return false;
    stream->job_ended = status_is_final(job->status);
    if (job->status == STATUS_RUNNING)
        waiting->look_at_ms = clock_steady_ms() + OUTPUT_EVERY_MS;
    if (stream->out->size)
        waiting->deadline_ms = clock_steady_ms();
    return true;
}

static bool next_output(struct http_call *call, void *context, struct buffer *out, struct error *err)
{
    struct log_stream *stream = context;
    struct waiting waiting = {.ids = &(struct ids){&call->id, 1}, .watch = watch_output, .context = stream};
    stream->out = out;
    if (stream->job_ended)
        return true;
    /* The job may have ended just before the drain did, so a wait that was stopped looks once more. */
    if (!http_wait(call, &waiting, err) || (waiting.stopped && !http_wait(call, &waiting, err)))
        return false;
    return out->size || stream->job_ended || error_transient(err, "the server stopped before the job had ended");
}

static bool read_attempt(const struct http_call *call, struct job_state *job, int64_t *attempt, struct error *err)
{
    if (!client_job_state(&call->caller, call->id, job, err))
        return false;
    *attempt = job->attempt;
    return flag_integer(&call->query, "attempt", 1, INT32_MAX, attempt, err) && job_check_attempt(job, *attempt, err);
}

bool http_logs(struct http_call *call, struct error *err)
{
    static const char type[] = "text/plain; charset=utf-8";
    const char *only = flag_text(&call->query, "stream");
    OWNED(job_state) struct job_state job = {0};
    OWNED_MEMORY struct log_stream *stream = xcalloc(1, sizeof(*stream));
    *stream = (struct log_stream){.caller = &call->caller,
                                  .wanted = {!only || same_text(only, "stdout"), !only || same_text(only, "stderr")},
                                  .out = &call->reply.body};
    if (!stream->wanted[0] && !stream->wanted[1])
        return error_invalid(err, "?stream is stdout or stderr; leave it out for both");
    if (!read_attempt(call, &job, &stream->sent.attempt, err))
        return false;
    if (flag_given(&call->query, "follow"))
        return http_reply_stream(call, type, next_output, TAKE(stream), free);
    job.attempt = stream->sent.attempt;
    return client_follow_output(stream->caller, &job, &stream->sent, add_output, stream, err) &&
           http_reply_text(call, 200, type, "");
}

bool http_artifact(struct http_call *call, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    OWNED(stored_artifacts) struct stored_artifacts list = {0};
    int64_t attempt;
    if (!read_attempt(call, &job, &attempt, err) || !client_artifacts(&call->caller, call->id, attempt, &list, err))
        return false;
    const struct stored_artifact *artifact = artifact_at(&list, call->rest);
    if (!artifact)
        return error_as(err, CODE_NOT_FOUND,
                        "job %" PRId64 " (%s) has no artifact \"%.200s\"; /v1/jobs/%" PRId64 " lists those that it has",
                        job.id, status_name(job.status), call->rest, job.id);
    struct blob_reply *reply = http_reply_blobs(call);
    http_reply_header(call, "Content-Disposition", "attachment");
    return client_open_artifact(&call->caller, artifact, &reply->stash, reply->blobs.parts, err);
}
