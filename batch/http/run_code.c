/* POST /run_code: runs one program, and replies once it has ended. */
#include "batch/http/run_code.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "batch/input/lines.h"
#include "batch/output/notice.h"
#include "batch/output/record.h"
#include "jobs/base/clock.h"

/* verl gives up after ten seconds of silence more than its program may take, and scores that as a failure. So while a
 * job waits, its reply starts with a blank every so often, which JSON allows. */
#define SIGN_OF_LIFE_MS (5 * SECOND_MS)

struct run {
    struct client *client;
    struct receipt job;
    json_t *fetch_files;
    atomic_int *begun_replies; /* the server's count, while this run is in it; else NULL */
    bool ended;
    bool replied;
};

static void leave_count(struct run *run)
{
    if (run->begun_replies)
        atomic_fetch_sub(TAKE(run->begun_replies), 1);
}

/* A client that has gone asks again, if it still wants the result. */
static void run_free(void *context)
{
    struct run *run = context;
    struct error err;
    if (!run->ended &&
        !client_withdraw(&(struct caller){.client = run->client}, &run->job, "its request was given up", &err))
        notice("%s", err.message);
    leave_count(run);
    receipt_cleanup(&run->job);
    json_decref(run->fetch_files);
    free(run);
}

DEFINE_OWNED(run, struct run, run_free)

static json_t *fault_of(const struct error *err)
{
    if (err->kind == ERROR_SYSTEM)
        notice("POST /run_code: %s", err->message);
    return run_code_fault(err->kind == ERROR_SYSTEM ? "the server failed; its log says why" : err->message);
}

/* Waits until the next blank is due. Sets *reply if the job has ended, and else *job. */
static bool await_reply(struct http_call *call, struct run *run, json_t **reply, struct job_state *job,
                        struct error *err)
{
    struct waiting waiting = {.ids = &run->job.ids, .deadline_ms = clock_steady_ms() + SIGN_OF_LIFE_MS};
    if (!http_wait(call, &waiting, err))
        return false;
    run->ended = waiting.ended > 0;
    if (run->ended) {
        *reply = run_code_reply(&call->caller, run->job.ids.items[0], run->fetch_files, err);
        return *reply != NULL;
    }
    if (waiting.stopped)
        return error_transient(err, "the server is stopping; send the request again");
    return client_job_state(&call->caller, run->job.ids.items[0], job, err);
}

static bool next_bytes(struct http_call *call, void *context, struct buffer *out, struct error *err)
{
    struct run *run = context;
    if (run->replied)
        return true;
    OWNED(json) json_t *reply = NULL;
    OWNED(job_state) struct job_state job = {0};
    if (!await_reply(call, run, &reply, &job, err))
        reply = fault_of(err);
    run->replied = reply != NULL;
    if (reply || job.status == STATUS_RUNNING)
        leave_count(run);
    if (reply)
        record_append_json(out, reply);
    buffer_add(out, reply ? "\n" : " ");
    return true;
}

/* The first blank fixes the status at 200. So this is the last moment to have the client send the request again. */
static bool begin_reply(struct http_call *call, struct run *run, const struct job_state *job, struct error *err)
{
    const bool running = job->status == STATUS_RUNNING;
    if (job->attempt > running)
        return error_transient(err, "the runtime failed, which may not last; send the request again");
    if (running)
        return true;
    run->begun_replies = &call->server->begun_replies;
    atomic_fetch_add(run->begun_replies, 1);
    return !call->server->draining || error_transient(err, "the server is stopping; send the request again");
}

static bool submit(struct http_call *call, struct run *run, struct error *err)
{
    TAKING_TURNS(&call->server->submission_turns);
    OWNED(line) struct line body = {0}; /* which bounds what parsing it takes */
    line_add(&body, call->body, call->body_size);
    if (body.excess)
        return error_as(err, CODE_TOO_LARGE, "the body is past the limit of %s", body.excess);
    json_error_t problem;
    OWNED(json) json_t *request = json_loadb(call->body, call->body_size, JSON_ALLOW_NUL, &problem);
    if (!json_is_object(request))
        return error_invalid(err, "the body must be a JSON object%s%s", request ? "" : ": ",
                             request ? "" : problem.text);
    run->fetch_files = json_incref(json_object_get(request, "fetch_files"));
    OWNED(submission) struct submission *submission = run_code_prepare(call->caller.envelope, request, err);
    return submission && client_submit(&call->caller, submission, 0, &run->job, err);
}

bool run_code_answer(struct http_call *call, struct error *err)
{
    OWNED(run) struct run *run = xcalloc(1, sizeof(*run));
    run->client = call->caller.client;
    if (!submit(call, run, err))
        return err->kind == ERROR_INVALID && err->code == CODE_NONE && http_reply_error(call, 422, err);
    OWNED_MEMORY char *id = xasprintf("%" PRId64, run->job.ids.items[0]);
    http_reply_header(call, "Sandbatch-Job", id);
    json_t *reply = NULL;
    OWNED(job_state) struct job_state job = {0};
    if (!await_reply(call, run, &reply, &job, err))
        return false;
    if (reply)
        return http_reply_json(call, 200, reply);
    if (!begin_reply(call, run, &job, err))
        return false;
    buffer_add(&call->reply.body, " ");
    return http_reply_stream(call, "application/json", next_bytes, TAKE(run), run_free);
}

/* verl scores every status but 504 as a wrong program. And with any other error it logs the URL, which holds the token
 * when that came as Basic authentication. */
void run_code_adapt_refusal(struct http_call *call)
{
    struct http_reply *reply = &call->reply;
    if (reply->status < 400 || !same_text(call->path, "/run_code"))
        return;
    const char *authorization = http_call_header(call, "authorization");
    const bool token_in_url = call->bearer && strncasecmp(authorization, "Basic ", strlen("Basic ")) == 0;
    if (reply->status >= 500 || (token_in_url && reply->status == 429)) {
        reply->status = 504;
    } else if (token_in_url) {
        OWNED(json) json_t *refusal = json_loads(buffer_text(&reply->body), 0, NULL);
        OWNED(json) json_t *fault = run_code_fault(json_text_at(refusal, "message"));
        reply->status = 200;
        buffer_resize(&reply->body, 0);
        record_append_json(&reply->body, fault);
    }
}
