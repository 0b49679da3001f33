/* POST /run_code: runs one program, and replies once it has ended. */
#include "batch/http/run_code.h"

#include <inttypes.h>
#include <stdlib.h>

#include "batch/http/limits.h"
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
    bool ended;
    bool replied;
};

/* A client that has gone asks again, if it still wants the result. */
static void run_free(void *context)
{
    struct run *run = context;
    struct error err;
    if (!run->ended &&
        !client_withdraw(&(struct caller){.client = run->client}, &run->job, "its request was given up", &err))
        notice("%s", err.message);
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

/* NULL while the job goes on. */
static json_t *await_reply(struct http_call *call, struct run *run)
{
    struct waiting waiting = {.ids = &run->job.ids, .deadline_ms = clock_steady_ms() + SIGN_OF_LIFE_MS};
    struct error err;
    if (!http_wait(call, &waiting, &err))
        return fault_of(&err);
    if (!(run->ended = waiting.ended > 0))
        return waiting.stopped ? run_code_fault("the server is stopping; send the request again") : NULL;
    json_t *reply = run_code_reply(&call->caller, run->job.ids.items[0], run->fetch_files, &err);
    return reply ? reply : fault_of(&err);
}

static bool next_bytes(struct http_call *call, void *context, struct buffer *out, struct error *err)
{
    (void)err;
    struct run *run = context;
    if (run->replied)
        return true;
    OWNED(json) json_t *reply = await_reply(call, run);
    if ((run->replied = reply != NULL))
        record_append_json(out, reply);
    buffer_add(out, reply ? "\n" : " ");
    return true;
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
    json_t *reply = await_reply(call, run);
    if (reply)
        return http_reply_json(call, 200, reply);
    buffer_add(&call->reply.body, " ");
    return http_reply_stream(call, "application/json", next_bytes, TAKE(run), run_free);
}
