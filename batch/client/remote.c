#include "batch/client/remote.h"

#include <poll.h>
#include <stdlib.h>

#include "batch/client/runs.h"
#include "batch/client/schedules.h"
#include "batch/client/states.h"
#include "batch/client/wait.h"
#include "batch/client/wire.h"
#include "batch/output/notice.h"
#include "batch/worker/delivery.h"
#include "jobs/base/clock.h"

/* A watcher asks for a look every few milliseconds, which is too often for a network. Proxies cut a longer wait. */
#define LOOK_EVERY_MS 150
#define LONGEST_WAIT_MS (25 * SECOND_MS)

/* These take the head, and give the answer's. */

static json_t *ask(const struct caller *caller, const char *operation, json_t *head, struct error *err)
{
    return remote_send(caller->client->remote, &(struct remote_request){operation, .head = head}, err);
}

static json_t *change(const struct caller *caller, const char *operation, json_t *head, const struct buffer *data,
                      struct error *err)
{
    struct remote_request request = {operation, .changes = true, .head = head, .data = data ? data->data : NULL,
                                     .size = data ? data->size : 0};
    return remote_send(caller->client->remote, &request, err);
}

static json_t *download(const struct caller *caller, const char *operation, json_t *head, sink_fn *sink, void *context,
                        struct error *err)
{
    return remote_send(caller->client->remote,
                       &(struct remote_request){operation, .head = head, .sink = sink, .context = context}, err);
}

/* Each of these takes an answer, which is NULL after a failure. */

static bool take_nothing(json_t *answer)
{
    json_decref(answer);
    return answer != NULL;
}

static bool take_ids(json_t *answer, struct ids *out)
{
    wire_to_ids(json_object_get(answer, "ids"), out);
    return take_nothing(answer);
}

static bool take_receipt(json_t *answer, struct receipt *out)
{
    wire_to_ids(json_object_get(answer, "created"), &out->created);
    findings_add_json(&out->findings, json_object_get(answer, "findings"));
    json_to_strings(json_object_get(answer, "advice"), &out->advice);
    return take_ids(answer, &out->ids);
}

static bool take_rows(json_t *taken, row_fn *take, void *context, struct error *err)
{
    OWNED(json) json_t *answer = taken;
    return answer && wire_each_row(answer, take, context, err);
}

static bool take_job_state(json_t *answer, struct job_state *out)
{
    wire_to_struct(wire_job_state, answer, true, out);
    return take_nothing(answer);
}

static json_t *about_job(int64_t id)
{
    return json_pack("{sI}", "id", (json_int_t)id);
}

static json_t *about_jobs(const struct ids *ids, const char *why)
{
    return json_pack("{so so}", "ids", wire_from_ids(ids), "why", message_text(why));
}

static json_t *about_filter(const struct job_filter *filter)
{
    return json_pack("{so}", "filter", wire_from_filter(filter));
}

/* Adds a member to a head, and gives the head. */
static json_t *with(json_t *head, const char *key, json_t *value)
{
    message_set(head, key, value);
    return head;
}

static struct ids batch_of(const struct ids *ids, size_t first)
{
    return (struct ids){ids->items + first, (size_t)min64((int64_t)(ids->count - first), WIRE_IDS_AT_ONCE)};
}

/* The queue. */

static json_t *send_manifests(const struct caller *caller, const char *operation, json_t *head,
                              const struct submission *submission, struct error *err)
{
    const struct buffer *data;
    message_set(head, "manifests", submission_to_send(submission, &data));
    message_set(head, "pins", wire_from_struct(wire_pins, caller->envelope));
    json_object_set(head, "labels", caller->envelope->labels);
    return change(caller, operation, head, data, err);
}

static bool remote_submit(const struct caller *caller, const struct submission *submission, int64_t sandbox,
                          struct receipt *out, struct error *err)
{
    (void)sandbox; /* the commands for kept sandboxes are local */
    return take_receipt(send_manifests(caller, "submit", json_object(), submission, err), out);
}

static bool remote_retry(const struct caller *caller, const struct ids *ids, bool replay, struct receipt *out,
                         struct error *err)
{
    json_t *head =
        json_pack("{so sb sb}", "ids", wire_from_ids(ids), "replay", replay, "pins_state", caller->pins_state);
    return take_receipt(change(caller, "retry", head, NULL, err), out);
}

static bool remote_find(const struct caller *caller, struct job_filter filter, int64_t limit, struct ids *out,
                        struct error *err)
{
    return take_ids(ask(caller, "find", with(about_filter(&filter), "limit", json_integer(limit)), err), out);
}

static bool remote_find_failed(const struct caller *caller, struct job_filter filter, struct ids *out,
                               struct strings *left_out, struct error *err)
{
    json_t *answer = ask(caller, "find_failed", about_filter(&filter), err);
    json_to_strings(json_object_get(answer, "left_out"), left_out);
    return take_ids(answer, out);
}

static bool remote_check_ids(const struct caller *caller, const struct ids *ids, struct error *err)
{
    return !ids->count || take_nothing(ask(caller, "check_ids", about_jobs(ids, NULL), err));
}

static bool remote_cancel(const struct caller *caller, const struct ids *ids, const char *why, struct error *err)
{
    return take_nothing(change(caller, "cancel", about_jobs(ids, why), NULL, err));
}

static bool remote_review(const struct caller *caller, const struct ids *ids, bool approved, const char *why,
                          struct error *err)
{
    json_t *head = with(about_jobs(ids, why), "approved", json_boolean(approved));
    return take_nothing(change(caller, "review", head, NULL, err));
}

static bool remote_withdraw(const struct caller *caller, const struct receipt *receipt, const char *reason,
                            struct error *err)
{
    return !receipt->created.count ||
           take_nothing(change(caller, "withdraw", about_jobs(&receipt->created, reason), NULL, err)) ||
           error_wrap(err, "cancelling job %lld", (long long)receipt->created.items[0]);
}

/* Shows the watcher the jobs that have ended, and then the first that has not, whose status becomes *pending. */
static bool take_states(const struct caller *caller, struct waiting *waiting, const json_t *states,
                        enum status *pending, struct error *err)
{
    waiting->look_at_ms = clock_steady_ms() + SECOND_MS;
    *pending = STATUS_QUEUED;
    for (size_t i = 0; i < json_array_size(states) && waiting->ended < waiting->ids->count; i++) {
        OWNED(job_state) struct job_state job = {0};
        wire_to_struct(wire_job_state, json_array_get(states, i), true, &job);
        if (waiting->watch && !waiting->watch(waiting, &job, err))
            return false;
        if (!status_is_final(job.status)) {
            *pending = job.status;
            break;
        }
        waiting_count_ended(waiting, &job);
        json_decref(caller->client->last_ended);
        caller->client->last_ended = json_incref(json_array_get(states, i));
    }
    return true;
}

static bool remote_wait(const struct caller *caller, struct waiting *waiting, struct error *err)
{
    waiting->execute = waiting->stopped = false;
    for (enum status pending = STATUS_QUEUED; waiting->ended < waiting->ids->count;) {
        const int64_t now_ms = clock_steady_ms();
        int64_t wait_ms = waiting->watch ? max64(waiting->look_at_ms - now_ms, LOOK_EVERY_MS) : LONGEST_WAIT_MS;
        if (waiting->deadline_ms)
            wait_ms = min64(wait_ms, max64(waiting->deadline_ms - now_ms, 0));
        const struct ids next = batch_of(waiting->ids, waiting->ended);
        struct remote_request request = {
            "wait", .stop_fd = waiting->stop_fd,
            .head = json_pack("{so si sI}", "ids", wire_from_ids(&next), "status", pending, "ms", (json_int_t)wait_ms)};
        OWNED(json) json_t *answer = remote_send(caller->client->remote, &request, err);
        waiting->stopped = !answer && request.stopped;
        if (!answer)
            return waiting->stopped || error_wrap(err, "waiting for job %lld", (long long)next.items[0]);
        const size_t ended_before = waiting->ended;
        if (!take_states(caller, waiting, json_object_get(answer, "jobs"), &pending, err))
            return false;
        const bool may_have_more = waiting->ended == ended_before + next.count;
        if (waiting->deadline_ms && clock_steady_ms() >= waiting->deadline_ms && !may_have_more)
            break;
    }
    return true;
}

static bool remote_deliver(const struct caller *caller, const struct ids *ids, struct error *err)
{
    for (size_t i = 0; caller->deliver && i < ids->count; i++) {
        OWNED(job_state) struct job_state job = {0};
        OWNED(stored_artifacts) struct stored_artifacts artifacts = {0};
        if (!client_job_state(caller, ids->items[i], &job, err) ||
            !client_artifacts(caller, job.id, 0, &artifacts, err))
            return false;
        const struct delivered_job source = {
            .job = &job, .artifacts = &artifacts, .reader = client_artifact_reader(caller)};
        if (status_is_final(job.status) && !delivery_write_job(&source, caller->deliver, err))
            return error_wrap(err, "job %lld has ended, and `sandbatch get` has its artifacts", (long long)job.id);
    }
    return true;
}

static bool remote_has_worker(const struct caller *caller)
{
    OWNED(json) json_t *answer = ask(caller, "has_worker", json_object(), IGNORED_ERROR);
    return !json_is_false(json_object_get(answer, "found"));
}

/* Results. */

static bool remote_job_state(const struct caller *caller, int64_t id, struct job_state *out, struct error *err)
{
    json_t *ended = caller->client->last_ended;
    const bool is_known = json_integer_at(ended, "id", 0) == id;
    return take_job_state(is_known ? json_incref(ended) : ask(caller, "job_state", about_job(id), err), out);
}

static bool remote_setup_state(const struct caller *caller, int64_t id, struct job_state *out, struct error *err)
{
    return take_job_state(ask(caller, "setup_state", about_job(id), err), out);
}

static bool remote_rows(const struct caller *caller, const struct ids *ids, enum job_rows which, row_fn *take,
                        void *context, struct error *err)
{
    for (size_t done = 0; done < ids->count;) {
        const struct ids next = batch_of(ids, done);
        json_t *answer = ask(caller, "rows", with(about_jobs(&next, NULL), "which", json_integer(which)), err);
        done += (size_t)max64(json_integer_at(answer, "jobs", 0), 1);
        if (!take_rows(answer, take, context, err))
            return false;
    }
    return true;
}

static bool remote_columns(const struct caller *caller, enum job_rows which, struct strings *out, struct error *err)
{
    json_t *answer = ask(caller, "columns", json_pack("{si}", "which", which), err);
    json_to_strings(json_object_get(answer, "columns"), out);
    return take_nothing(answer);
}

static json_t *remote_job(const struct caller *caller, int64_t id, unsigned parts, struct error *err)
{
    return ask(caller, "job", with(about_job(id), "parts", json_integer(parts)), err);
}

static void append_member(struct buffer *out, const json_t *answer, const char *key)
{
    const json_t *text = json_object_get(answer, key);
    if (json_string_length(text))
        buffer_append(out, json_string_value(text), json_string_length(text));
}

static bool remote_output(const struct caller *caller, const struct job_state *job, const struct output_position *from,
                          struct outputs *out, struct error *err)
{
    json_t *answer =
        ask(caller, "output", with(about_job(job->id), "from", wire_from_struct(wire_position, from)), err);
    append_member(&out->both[0], answer, "stdout");
    append_member(&out->both[1], answer, "stderr");
    out->ended = json_is_true(json_object_get(answer, "ended"));
    return take_nothing(answer);
}

static bool remote_departure(const struct caller *caller, int64_t id, struct buffer *out, struct error *err)
{
    json_t *answer = ask(caller, "departure", about_job(id), err);
    append_member(out, answer, "text");
    return take_nothing(answer);
}

static bool remote_artifacts(const struct caller *caller, int64_t id, int64_t attempt, struct stored_artifacts *out,
                             struct error *err)
{
    json_t *answer = ask(caller, "artifacts", with(about_job(id), "attempt", json_integer(attempt)), err), *item;
    size_t index;
    json_array_foreach (json_object_get(answer, "artifacts"), index, item) {
        if (json_text_at(item, "path"))
            wire_to_struct(wire_artifact, item, true, APPEND(out->items, out->count));
    }
    return take_nothing(answer);
}

static bool remote_read_artifact(const struct caller *caller, const struct stored_artifact *artifact, sink_fn *sink,
                                 void *context, struct error *err)
{
    json_t *head = with(about_job(artifact->job_id), "artifact", wire_from_struct(wire_artifact, artifact));
    return take_nothing(download(caller, "read_artifact", head, sink, context, err));
}

/* Keeps the answer's data in the stash, as one blob. */
static json_t *download_blob(const struct caller *caller, const char *operation, json_t *head, struct stash *stash,
                             struct blob *out, struct error *err)
{
    if (!stash->spool)
        stash->spool = spool_new(caller->client->config->tmp_folder);
    json_t *answer = download(caller, operation, head, spool_write, stash->spool, err);
    *out = spool_cut(stash->spool);
    return answer;
}

static bool remote_pack(const struct caller *caller, int64_t id, struct stash *stash, struct pack *out,
                        struct error *err)
{
    *out = (struct pack){.part_count = 1};
    return take_nothing(download_blob(caller, "pack", about_job(id), stash, &out->parts[0], err));
}

static bool remote_stats(const struct caller *caller, struct job_filter filter, row_fn *take, void *context,
                         struct error *err)
{
    return take_rows(ask(caller, "stats", about_filter(&filter), err), take, context, err);
}

static bool remote_query(const struct caller *caller, const struct query *query, row_fn *take, void *context,
                         struct query_result *out, struct error *err)
{
    json_t *answer = ask(caller, "query", wire_from_struct(wire_query, query), err);
    json_to_strings(json_object_get(answer, "columns"), &out->columns);
    return take_rows(answer, take, context, err);
}

/* Runs. */

static bool remote_run_list(const struct caller *caller, struct run_filter filter, int64_t limit, row_fn *take,
                            void *context, struct error *err)
{
    json_t *head = with(wire_from_struct(wire_run_filter, &filter), "limit", json_integer(limit));
    if (filter.labels)
        message_set(head, "labels", message_texts(filter.labels));
    return take_rows(ask(caller, "runs", head, err), take, context, err);
}

static bool take_repaired(json_t *answer, struct repaired *out)
{
    wire_to_ids(json_object_get(answer, "originals"), &out->originals);
    json_to_strings(json_object_get(answer, "left_out"), &out->left_out);
    return take_ids(answer, &out->copies);
}

static bool remote_resume(const struct caller *caller, int64_t run_id, struct repaired *out, struct error *err)
{
    return take_repaired(change(caller, "resume", json_pack("{sI}", "run", (json_int_t)run_id), NULL, err), out);
}

static bool remote_repair(const struct caller *caller, const struct ids *ids, struct repaired *out, struct error *err)
{
    return take_repaired(change(caller, "repair", about_jobs(ids, NULL), NULL, err), out);
}

/* States. */

static json_t *about_state(struct state_name state, int64_t version)
{
    return with(wire_from_struct(wire_state_name, &state), "version", json_integer(version));
}

static bool remote_state_list(const struct caller *caller, struct state_name state, row_fn *take, void *context,
                              struct error *err)
{
    return take_rows(ask(caller, "state_list", about_state(state, 0), err), take, context, err);
}

static bool remote_state_get(const struct caller *caller, struct state_name state, int64_t version, struct stash *stash,
                             struct state_content *out, struct error *err)
{
    *out = (struct state_content){0};
    json_t *answer = download_blob(caller, "state_get", about_state(state, version), stash, &out->tar, err);
    out->file_count = json_integer_at(answer, "file_count", 0);
    return take_nothing(answer);
}

static bool remote_state_put(const struct caller *caller, struct state_name state, const struct state_content *content,
                             int64_t *version, struct error *err)
{
    OWNED(buffer) struct buffer tar = {0};
    if (content->tar.size_bytes > SENT_BYTES_MAX)
        return error_as(err, CODE_TOO_LARGE, "a state that is sent to a server is at most %s",
                        size_text(SENT_BYTES_MAX).text);
    if (!pack_stream(&(struct pack){.parts = {content->tar}, .part_count = 1}, sink_to_buffer, &tar, err))
        return false;
    json_t *answer = change(caller, "state_put", about_state(state, 0), &tar, err);
    *version = json_integer_at(answer, "version", 0);
    return take_nothing(answer);
}

static bool remote_state_rollback(const struct caller *caller, struct state_name state, int64_t *from, int64_t *version,
                                  struct error *err)
{
    json_t *answer = change(caller, "state_rollback", about_state(state, *from), NULL, err);
    *from = json_integer_at(answer, "from", 0);
    *version = json_integer_at(answer, "version", 0);
    return take_nothing(answer);
}

static bool remote_state_remove(const struct caller *caller, struct state_name state, struct error *err)
{
    return take_nothing(change(caller, "state_remove", about_state(state, 0), NULL, err));
}

/* Schedules. */

static bool take_schedules(json_t *answer, struct schedules *out)
{
    wire_to_schedules(json_object_get(answer, "schedules"), out);
    return take_nothing(answer);
}

static bool remote_schedule_add(const struct caller *caller, const char *path, const char *name, struct schedules *out,
                                struct error *err)
{
    OWNED(submission) struct submission *submission = submission_new(caller->envelope);
    if (!submission_add_file(submission, path, err))
        return false;
    json_t *answer =
        send_manifests(caller, "schedule_add", json_pack("{so}", "name", message_text(name)), submission, err);
    OWNED(findings) struct findings findings = {0};
    findings_add_json(&findings, json_object_get(answer, "findings"));
    notice_warnings(&findings);
    return take_schedules(answer, out);
}

static bool remote_schedule_list(const struct caller *caller, const char *name, struct schedules *out,
                                 struct error *err)
{
    return take_schedules(ask(caller, "schedules", json_pack("{so}", "name", message_text(name)), err), out);
}

static bool remote_schedule_change(const struct caller *caller, const struct strings *names, enum schedule_change how,
                                   struct error *err)
{
    return take_nothing(
        change(caller, "schedule_change", json_pack("{so si}", "names", message_texts(names), "how", how), NULL, err));
}

static bool remote_schedule_run(const struct caller *caller, const char *name, struct ids *out, struct error *err)
{
    return take_ids(change(caller, "schedule_run", json_pack("{so}", "name", message_text(name)), NULL, err), out);
}

static const struct schedule_operations remote_schedules = {remote_schedule_add, remote_schedule_list,
                                                            remote_schedule_change, remote_schedule_run};

static const struct queue_operations remote_queue = {
    .submit = remote_submit,
    .retry = remote_retry,
    .find = remote_find,
    .find_failed = remote_find_failed,
    .check_ids = remote_check_ids,
    .cancel = remote_cancel,
    .review = remote_review,
    .withdraw = remote_withdraw,
    .wait = remote_wait,
    .deliver = remote_deliver,
    .has_worker = remote_has_worker,
};

static const struct result_operations remote_results = {
    .job_state = remote_job_state,
    .setup_state = remote_setup_state,
    .rows = remote_rows,
    .columns = remote_columns,
    .job = remote_job,
    .output = remote_output,
    .departure = remote_departure,
    .artifacts = remote_artifacts,
    .read_artifact = remote_read_artifact,
    .pack = remote_pack,
    .stats = remote_stats,
    .query = remote_query,
};

static const struct run_operations remote_runs = {remote_run_list, remote_resume, remote_repair};

static const struct state_operations remote_states = {remote_state_list, remote_state_get, remote_state_put,
                                                      remote_state_rollback, remote_state_remove};

bool remote_open(struct client *client, struct error *err)
{
    client->queue = &remote_queue;
    client->results = &remote_results;
    client->runs = &remote_runs;
    client->schedules = &remote_schedules;
    client->states = &remote_states;
    if (!client->remote)
        client->remote = remote_connect(&client->server, err);
    return client->remote != NULL;
}
