/* The server's side of the remote command line (batch/client/remote.c). Each route below /v1/cli/ is one operation of
 * the client layer, carried out as the token's caller. Both the request and the answer are messages.
 *
 * Nothing in a request is trusted. Its `id` and `ids` are checked here before any operation sees them. A change is
 * stored together with its answer, so a request that is sent again gets that answer and changes nothing. */
#include "batch/http/routes.h"

#include <string.h>

#include "batch/client/query_process.h"
#include "batch/client/runs.h"
#include "batch/client/schedules.h"
#include "batch/client/states.h"
#include "batch/client/wire.h"
#include "batch/http/blob_reply.h"
#include "batch/http/limits.h"
#include "jobs/base/text.h"
#include "jobs/manifest/shape.h"
#include "jobs/packing/state_tar.h"

#define ROWS_BYTES_AT_ONCE MIB
#define LABELS_BYTES_MAX (16 * KIB)
#define WAIT_AT_ONCE_MS MINUTE_MS
enum { REASON_BYTES_MAX = 4096, REQUEST_KEY_BYTES_MAX = 64 };

/* One request, read as far as all operations agree. */
struct task {
    struct http_call *call;
    const struct operation *operation;
    struct caller caller;
    struct message request;
    const json_t *head;
    int64_t id;
    struct ids ids;
    struct wire_filter filter;
    struct state_name state;
    json_t *answer;

    /* What an operation's `prepare` has made. */
    struct envelope envelope;
    struct submission *submission;
    struct schedule schedule;
    struct packed_firing *firing;
    struct spool *spool;
    struct state_content content;
};

typedef bool operation_fn(struct task *task, struct error *err);

struct operation {
    const char *name;
    operation_fn *run; /* fills in the answer, unless it replies itself */
    enum { OF_ANYTHING, OF_A_JOB, OF_A_STATE } needs;
    operation_fn *prepare; /* the slow part of a change, which comes before its transaction */
};

static void task_cleanup(struct task *task)
{
    submission_cleanup(&task->submission);
    schedule_cleanup(&task->schedule);
    packed_firing_free(task->firing);
    spool_free(task->spool);
    json_decref(task->answer);
    wire_filter_cleanup(&task->filter);
    ids_cleanup(&task->ids);
    message_cleanup(&task->request);
}

static int64_t number(const struct task *task, const char *key)
{
    return max64(json_integer_at(task->head, key, 0), 0);
}

static bool is_set(const struct task *task, const char *key)
{
    return json_is_true(json_object_get(task->head, key));
}

/* Both return true. */

static bool answer_with(struct task *task, const char *key, json_t *value)
{
    message_set(task->answer, key, value);
    return true;
}

static bool answer_as(struct task *task, json_t *object)
{
    json_decref(task->answer);
    task->answer = object;
    return true;
}

static json_t *bytes_of(const struct buffer *buffer)
{
    return json_stringn_nocheck(buffer_text(buffer), buffer->size);
}

static bool answer_receipt(struct task *task, const struct receipt *receipt)
{
    answer_with(task, "findings", findings_to_json(&receipt->findings));
    answer_with(task, "advice", message_texts(&receipt->advice));
    answer_with(task, "created", wire_from_ids(&receipt->created));
    return answer_with(task, "ids", wire_from_ids(&receipt->ids));
}

/* The blobs become the answer's data. */
static bool answer_blobs(struct task *task, const struct blob_reply *reply)
{
    int64_t size_bytes = 0;
    for (size_t i = 0; i < reply->blobs.part_count; i++)
        size_bytes += reply->blobs.parts[i].size_bytes;
    answer_with(task, "data_bytes", json_integer(size_bytes));
    answer_with(task, "sha256", message_text(reply->blobs.parts[0].sha256.hex));
    message_append_head(&task->call->reply.body, task->answer);
    return true;
}

/* The queue. */

static bool check_labels(json_t *labels, struct error *err)
{
    const char *name;
    json_t *value;
    size_t size = 0;
    json_object_foreach (labels, name, value) {
        size += strlen(name) + json_string_length(value);
        if (!json_is_string(value) || !text_is_valid(json_string_value(value), json_string_length(value)) ||
            !text_is_valid(name, strlen(name)) || size > LABELS_BYTES_MAX)
            return error_invalid(err, "labels must be UTF-8, and at most %s in all", size_text(LABELS_BYTES_MAX).text);
        if (!job_name_check(name, err))
            return false;
    }
    return true;
}

static bool apply_pins(struct task *task, struct error *err)
{
    struct envelope flags = {0};
    wire_to_struct(wire_pins, json_object_get(task->head, "pins"), false, &flags);
    task->envelope = *task->caller.envelope;
    task->caller.envelope = &task->envelope;
    json_t *labels = json_object_get(task->head, "labels");
    if (!check_labels(labels, err))
        return error_wrap(err, "--label");
    task->envelope.labels = json_is_object(labels) ? labels : NULL;
    task->envelope.no_cache = flags.no_cache;
    return bearer_apply_flags(task->call->bearer, &flags, &task->envelope, err);
}

static bool prepare_submit(struct task *task, struct error *err)
{
    if (!apply_pins(task, err))
        return false;
    task->submission = submission_new(&task->envelope);
    if (!submission_add_sent(task->submission, &task->request, err) || !submission_finish(task->submission, err))
        return false;
    return client_stage(&task->caller, task->submission, err);
}

static bool submit(struct task *task, struct error *err)
{
    OWNED(receipt) struct receipt jobs = {0};
    return client_submit(&task->caller, task->submission, 0, &jobs, err) && answer_receipt(task, &jobs);
}

static bool retry(struct task *task, struct error *err)
{
    OWNED(receipt) struct receipt jobs = {0};
    task->caller.pins_state = is_set(task, "pins_state");
    return client_retry(&task->caller, &task->ids, is_set(task, "replay"), &jobs, err) && answer_receipt(task, &jobs);
}

static bool find(struct task *task, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    return client_find(&task->caller, task->filter.filter, number(task, "limit"), &ids, err) &&
           answer_with(task, "ids", wire_from_ids(&ids));
}

static bool find_failed(struct task *task, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    OWNED(strings) struct strings left_out = {0};
    if (!client_find_failed(&task->caller, task->filter.filter, &ids, &left_out, err))
        return false;
    answer_with(task, "left_out", message_texts(&left_out));
    return answer_with(task, "ids", wire_from_ids(&ids));
}

static bool check_ids(struct task *task, struct error *err)
{
    (void)task, (void)err;
    return true; /* read_task has done it */
}

static bool cancel(struct task *task, struct error *err)
{
    return client_cancel(&task->caller, &task->ids, json_text_at(task->head, "why"), err);
}

static bool review(struct task *task, struct error *err)
{
    return client_review(&task->caller, &task->ids, is_set(task, "approved"), json_text_at(task->head, "why"), err);
}

static bool withdraw(struct task *task, struct error *err)
{
    const char *why = json_text_at(task->head, "why");
    return client_withdraw(&task->caller, &(struct receipt){.created = task->ids}, why ? why : "withdrawn", err);
}

/* Keeps the states of the jobs that have ended, and after them the latest state of the first that has not. The wait is
 * over once that is news to the client. */
static bool note_state(struct waiting *waiting, const struct job_state *job, struct error *err)
{
    (void)err;
    const struct task *task = waiting->context;
    json_t *states = json_object_get(task->answer, "jobs");
    json_array_remove(states, waiting->ended);
    json_array_append_new(states, wire_from_struct(wire_job_state, job));
    if (waiting->ended || job->status != number(task, "status"))
        waiting->deadline_ms = clock_steady_ms();
    return true;
}

static bool wait_for_news(struct task *task, struct error *err)
{
    struct waiting waiting = {.ids = &task->ids,
                              .deadline_ms = clock_steady_ms() + min64(number(task, "ms"), WAIT_AT_ONCE_MS),
                              .watch = note_state,
                              .context = task};
    answer_with(task, "jobs", json_array());
    return http_wait(task->call, &waiting, err) &&
           (!waiting.stopped || error_transient(err, "the server is shutting down"));
}

static bool has_worker(struct task *task, struct error *err)
{
    (void)err;
    return answer_with(task, "found", json_boolean(client_has_worker(&task->caller)));
}

/* Results. */

static bool job_state(struct task *task, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    return client_job_state(&task->caller, task->id, &job, err) &&
           answer_as(task, wire_from_struct(wire_job_state, &job));
}

static bool setup_state(struct task *task, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    return client_setup_state(&task->caller, task->id, &job, err) &&
           answer_as(task, wire_from_struct(wire_job_state, &job));
}

static bool read_which(const struct task *task, enum job_rows *which, struct error *err)
{
    *which = (enum job_rows)number(task, "which");
    return number(task, "which") < JOB_ROWS_COUNT || error_invalid(err, "there are no such rows");
}

/* Answers for as many of the jobs as fit. */
static bool rows(struct task *task, struct error *err)
{
    enum job_rows which;
    struct wire_table table = {task->answer, 0};
    size_t done = 0;
    if (!read_which(task, &which, err))
        return false;
    for (; done < task->ids.count && table.size_bytes < ROWS_BYTES_AT_ONCE; done++)
        if (!client_rows(&task->caller, &(struct ids){&task->ids.items[done], 1}, which, wire_add_row, &table, err))
            return false;
    return answer_with(task, "jobs", json_integer((json_int_t)done));
}

static bool columns(struct task *task, struct error *err)
{
    enum job_rows which;
    OWNED(strings) struct strings names = {0};
    return read_which(task, &which, err) && client_columns(&task->caller, which, &names, err) &&
           answer_with(task, "columns", message_texts(&names));
}

static bool job(struct task *task, struct error *err)
{
    json_t *record = client_job(&task->caller, task->id, (unsigned)number(task, "parts"), err);
    return record && answer_as(task, record);
}

static bool output(struct task *task, struct error *err)
{
    OWNED(job_state) struct job_state job = {0};
    OWNED(outputs) struct outputs news = {0};
    struct output_position from = {0};
    wire_to_struct(wire_position, json_object_get(task->head, "from"), false, &from);
    if (from.read_bytes[0] < 0 || from.read_bytes[1] < 0)
        return error_invalid(err, "there is no such place in the output");
    if (!client_job_state(&task->caller, task->id, &job, err) ||
        !CLIENT_CALL(results->output, &task->caller, &job, &from, &news, err))
        return false;
    return answer_as(task, json_pack("{so so sb}", "stdout", bytes_of(&news.both[0]), "stderr", bytes_of(&news.both[1]),
                                     "ended", news.ended));
}

static bool departure(struct task *task, struct error *err)
{
    OWNED(buffer) struct buffer text = {0};
    return client_departure(&task->caller, task->id, &text, err) && answer_with(task, "text", bytes_of(&text));
}

static bool artifacts(struct task *task, struct error *err)
{
    OWNED(stored_artifacts) struct stored_artifacts list = {0};
    if (!client_artifacts(&task->caller, task->id, number(task, "attempt"), &list, err))
        return false;
    json_t *array = json_array();
    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(array, wire_from_struct(wire_artifact, &list.items[i]));
    return answer_with(task, "artifacts", array);
}

static bool read_artifact(struct task *task, struct error *err)
{
    struct stored_artifact wanted = {0};
    OWNED(stored_artifacts) struct stored_artifacts list = {0};
    wire_to_struct(wire_artifact, json_object_get(task->head, "artifact"), false, &wanted);
    if (!client_artifacts(&task->caller, task->id, wanted.attempt, &list, err))
        return false;
    const struct stored_artifact *artifact = artifact_at(&list, wanted.path);
    if (!artifact)
        return error_as(err, CODE_NOT_FOUND, "job %lld has no such artifact any more", (long long)task->id);
    struct blob_reply *reply = http_reply_blobs(task->call);
    return client_open_artifact(&task->caller, artifact, &reply->stash, reply->blobs.parts, err) &&
           answer_blobs(task, reply);
}

static bool pack(struct task *task, struct error *err)
{
    struct blob_reply *reply = http_reply_blobs(task->call);
    return client_pack(&task->caller, task->id, &reply->stash, &reply->blobs, err) && answer_blobs(task, reply);
}

static bool stats(struct task *task, struct error *err)
{
    return client_stats(&task->caller, task->filter.filter, wire_add_row, &(struct wire_table){task->answer, 0}, err);
}

static bool query(struct task *task, struct error *err)
{
    struct query query = {.max_rows = CLI_QUERY_ROWS_MAX, .max_bytes = CLI_QUERY_BYTES_MAX};
    wire_to_struct(wire_query, task->head, false, &query);
    if (!query.sql || strlen(query.sql) > QUERY_SQL_BYTES_MAX)
        return error_as(err, CODE_TOO_LARGE, "a server takes at most %s of SQL", size_text(QUERY_SQL_BYTES_MAX).text);
    if (query.timeout_ms < 0 || query.timeout_ms > QUERY_MAX_MS)
        return error_invalid(err, "--timeout is at most %s on a server", duration_text(QUERY_MAX_MS).text);
    query.timeout_ms = query.timeout_ms ? query.timeout_ms : QUERY_MAX_MS;
    query.scope = caller_scope(&task->caller, query.scope);
    return query_process_ask("serve", "rows", task->call->server->config->home, &query, &task->call->reply.body, err) &&
           http_reply_text(task->call, 200, BYTES_TYPE, "");
}

/* Runs. */

static bool runs(struct task *task, struct error *err)
{
    OWNED(strings) struct strings labels = {0};
    struct run_filter filter = {.labels = &labels};
    wire_to_struct(wire_run_filter, task->head, false, &filter);
    json_to_strings(json_object_get(task->head, "labels"), &labels);
    return client_runs(&task->caller, filter, number(task, "limit"), wire_add_row,
                       &(struct wire_table){task->answer, 0}, err);
}

static bool answer_repaired(struct task *task, const struct repaired *repaired)
{
    return answer_as(task, json_pack("{so so so}", "originals", wire_from_ids(&repaired->originals), "ids",
                                     wire_from_ids(&repaired->copies), "left_out", message_texts(&repaired->left_out)));
}

static bool resume(struct task *task, struct error *err)
{
    OWNED(repaired) struct repaired repaired = {0};
    const int64_t id = json_integer_at(task->head, "run", 0);
    if (!id)
        return error_invalid(err, "the request names no run");
    return client_resume(&task->caller, id, &repaired, err) && answer_repaired(task, &repaired);
}

static bool repair(struct task *task, struct error *err)
{
    OWNED(repaired) struct repaired repaired = {0};
    return client_repair(&task->caller, &task->ids, &repaired, err) && answer_repaired(task, &repaired);
}

/* States. */

static bool state_list(struct task *task, struct error *err)
{
    return client_state_list(&task->caller, task->state, wire_add_row, &(struct wire_table){task->answer, 0}, err);
}

static bool state_get(struct task *task, struct error *err)
{
    struct blob_reply *reply = http_reply_blobs(task->call);
    if (!client_state_open(&task->caller, task->state, number(task, "version"), &reply->stash, &task->content, err))
        return false;
    reply->blobs.parts[0] = task->content.tar;
    answer_with(task, "file_count", json_integer(task->content.file_count));
    return answer_blobs(task, reply);
}

static bool prepare_state_put(struct task *task, struct error *err)
{
    task->spool = spool_new(task->call->server->config->tmp_folder);
    struct state_intake intake = {.spool = task->spool, .limit_bytes = SENT_BYTES_MAX};
    if (!job_name_check(task->state.name, err) || (*task->state.scope && !job_name_check(task->state.scope, err)) ||
        !state_take_again(&intake, task->request.data, task->request.size, err))
        return error_wrap(err, "the state");
    task->content = intake.content;
    return true;
}

static bool state_put(struct task *task, struct error *err)
{
    int64_t version;
    return client_state_put(&task->caller, task->state, &task->content, &version, err) &&
           answer_with(task, "version", json_integer(version));
}

static bool state_rollback(struct task *task, struct error *err)
{
    int64_t from = number(task, "version"), version;
    return client_state_rollback(&task->caller, task->state, &from, &version, err) &&
           answer_as(task, json_pack("{sI sI}", "from", (json_int_t)from, "version", (json_int_t)version));
}

static bool state_remove(struct task *task, struct error *err)
{
    return client_state_remove(&task->caller, task->state, err);
}

/* Schedules. */

static bool prepare_schedule_add(struct task *task, struct error *err)
{
    OWNED(findings) struct findings findings = {0};
    return apply_pins(task, err) &&
           schedule_from_upload(task->call->body, task->call->body_size, json_text_at(task->head, "name"),
                                &task->envelope, &task->schedule, &findings, err) &&
           answer_with(task, "findings", findings_to_json(&findings));
}

static bool schedule_add(struct task *task, struct error *err)
{
    OWNED(schedules) struct schedules stored = {0};
    return client_schedule_add_upload(&task->caller, &task->schedule, task->call->body, task->call->body_size, &stored,
                                      err) &&
           answer_with(task, "schedules", wire_from_schedules(&stored));
}

static bool schedules(struct task *task, struct error *err)
{
    OWNED(schedules) struct schedules found = {0};
    return client_schedules(&task->caller, json_text_at(task->head, "name"), &found, err) &&
           answer_with(task, "schedules", wire_from_schedules(&found));
}

static bool schedule_change(struct task *task, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    json_to_strings(json_object_get(task->head, "names"), &names);
    if (number(task, "how") > SCHEDULE_RESUME)
        return error_invalid(err, "there is no such change of a schedule");
    return client_schedule_change(&task->caller, &names, (enum schedule_change)number(task, "how"), err);
}

static bool prepare_schedule_run(struct task *task, struct error *err)
{
    const char *name = json_text_at(task->head, "name");
    task->firing = client_schedule_pack(&task->caller, name ? name : "", err);
    return task->firing != NULL;
}

static bool schedule_run(struct task *task, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    return client_schedule_fire(&task->caller, task->firing, &ids, err) &&
           answer_with(task, "ids", wire_from_ids(&ids));
}

static const struct operation reads[] = {
    {"find", find, OF_ANYTHING, NULL},
    {"find_failed", find_failed, OF_ANYTHING, NULL},
    {"check_ids", check_ids, OF_ANYTHING, NULL},
    {"wait", wait_for_news, OF_ANYTHING, NULL},
    {"has_worker", has_worker, OF_ANYTHING, NULL},
    {"job_state", job_state, OF_A_JOB, NULL},
    {"setup_state", setup_state, OF_A_JOB, NULL},
    {"rows", rows, OF_ANYTHING, NULL},
    {"columns", columns, OF_ANYTHING, NULL},
    {"job", job, OF_A_JOB, NULL},
    {"output", output, OF_A_JOB, NULL},
    {"departure", departure, OF_A_JOB, NULL},
    {"artifacts", artifacts, OF_A_JOB, NULL},
    {"read_artifact", read_artifact, OF_A_JOB, NULL},
    {"pack", pack, OF_A_JOB, NULL},
    {"stats", stats, OF_ANYTHING, NULL},
    {"query", query, OF_ANYTHING, NULL},
    {"runs", runs, OF_ANYTHING, NULL},
    {"schedules", schedules, OF_ANYTHING, NULL},
    {"state_list", state_list, OF_ANYTHING, NULL},
    {"state_get", state_get, OF_A_STATE, NULL},
    {0},
};

static const struct operation changes[] = {
    {"submit", submit, OF_ANYTHING, prepare_submit},
    {"retry", retry, OF_ANYTHING, NULL},
    {"cancel", cancel, OF_ANYTHING, NULL},
    {"review", review, OF_ANYTHING, NULL},
    {"withdraw", withdraw, OF_ANYTHING, NULL},
    {"resume", resume, OF_ANYTHING, NULL},
    {"repair", repair, OF_ANYTHING, NULL},
    {"schedule_add", schedule_add, OF_ANYTHING, prepare_schedule_add},
    {"schedule_change", schedule_change, OF_ANYTHING, NULL},
    {"schedule_run", schedule_run, OF_ANYTHING, prepare_schedule_run},
    {"state_put", state_put, OF_A_STATE, prepare_state_put},
    {"state_rollback", state_rollback, OF_A_STATE, NULL},
    {"state_remove", state_remove, OF_A_STATE, NULL},
    {0},
};

static bool read_task(struct task *task, const struct operation *table, struct error *err)
{
    const struct http_call *call = task->call;
    const char *name = strrchr(call->path, '/') + 1;
    for (task->operation = table; !same_text(task->operation->name, name); task->operation++)
        if (!task->operation->name)
            return error_invalid(err, "this server (" SANDBATCH_VERSION ") has no operation \"%.100s\"", name);
    if (!message_read(call->body, call->body_size, SENT_HEAD_BYTES_MAX, &task->request, err))
        return false;
    task->head = task->request.head;
    task->caller.is_command_line = true;
    task->id = number(task, "id");
    wire_to_ids(json_object_get(task->head, "ids"), &task->ids);
    wire_to_filter(json_object_get(task->head, "filter"), &task->filter);
    wire_to_struct(wire_state_name, task->head, false, &task->state);
    if (task->operation->needs == OF_A_STATE && (!task->state.name || !task->state.scope))
        return error_invalid(err, "the request names no state");
    if (json_string_length(json_object_get(task->head, "why")) > REASON_BYTES_MAX)
        return error_as(err, CODE_TOO_LARGE, "--reason is at most %d bytes on a server", REASON_BYTES_MAX);
    if (!caller_check_scope(&task->caller, task->filter.filter.scope, err) ||
        !caller_check_scope(&task->caller, json_text_at(task->head, "scope"), err))
        return error_wrap(err, "--scope");
    return client_check_ids(&task->caller,
                            task->operation->needs == OF_A_JOB ? &(struct ids){&task->id, 1} : &task->ids, err);
}

static bool run_task(void *context, struct buffer *answer, struct error *err)
{
    struct task *task = context;
    if (!task->operation->run(task, err))
        return false;
    if (!task->call->reply.status)
        message_append_head(answer, task->answer);
    return true;
}

bool http_cli_read(struct http_call *call, struct error *err)
{
    OWNED(task) struct task task = {.call = call, .caller = call->caller, .answer = json_object()};
    if (!read_task(&task, reads, err) || !run_task(&task, &call->reply.body, err))
        return false;
    return call->reply.status || http_reply_text(call, 200, BYTES_TYPE, "");
}

static bool change_once(struct task *task, struct error *err)
{
    const char *key = json_text_at(task->head, "request");
    if (!key || strlen(key) > REQUEST_KEY_BYTES_MAX)
        return error_invalid(err, "a change needs a `request` key of at most %d bytes", REQUEST_KEY_BYTES_MAX);
    if (task->operation->prepare && !task->operation->prepare(task, err))
        return false;
    return client_once(&task->caller, key, run_task, task, &task->call->reply.body, err) &&
           http_reply_text(task->call, 200, BYTES_TYPE, "");
}

bool http_cli_change(struct http_call *call, struct error *err)
{
    OWNED(task) struct task task = {.call = call, .caller = call->caller, .answer = json_object()};
    if (!read_task(&task, changes, err))
        return false;
    if (!task.operation->prepare)
        return change_once(&task, err);
    TAKING_TURNS(&call->server->submission_turns);
    return change_once(&task, err);
}
