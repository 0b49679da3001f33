/* The layer behind every front door, on the fake back end. */

#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "batch/client/kept.h"
#include "batch/client/results.h"
#include "batch/client/wait.h"
#include "jobs/base/signals.h"
#include "tests/unit/support/fake_backend.h"
#include "tests/unit/support/queue.h"

#define STATUSES "SELECT status FROM results ORDER BY id"

struct rig {
    struct queue *queue;
    struct client client;
    struct envelope envelope;
    struct caller caller;
    struct receipt receipt; /* the latest */
    struct worker *worker;  /* one that is not the client's own */
    struct error err;
};

static int setup(void **state)
{
    if (queue_setup(state) != 0)
        return -1;
    struct rig *rig = xcalloc(1, sizeof(*rig));
    rig->queue = *state;
    rig->client = (struct client){.config = rig->queue->config, .options.slots = 2};
    rig->envelope.config = rig->queue->config;
    rig->caller = (struct caller){.client = &rig->client, .envelope = &rig->envelope, .who = "ada"};
    *state = rig;
    fake_begin();
    return client_open(&rig->client, &rig->err) ? 0 : -1;
}

static int teardown(void **state)
{
    OWNED_MEMORY struct rig *rig = *state;
    worker_cleanup(&rig->worker);
    client_cleanup(&rig->client);
    receipt_cleanup(&rig->receipt);
    *state = rig->queue;
    return fake_end() && queue_teardown(state) == 0 ? 0 : -1;
}

static struct receipt *new_receipt(struct rig *rig)
{
    receipt_cleanup(&rig->receipt);
    rig->receipt = (struct receipt){0};
    return &rig->receipt;
}

static bool try_submit(struct rig *rig, const char *manifest)
{
    OWNED(submission) struct submission *submission = submission_new(&rig->envelope);
    return submission_add_text(submission, "job.yaml", NULL, manifest, strlen(manifest), &rig->err) &&
           submission_finish(submission, &rig->err) &&
           client_submit(&rig->caller, submission, 0, new_receipt(rig), &rig->err);
}

static void submit(struct rig *rig, const char *manifest)
{
    assert_ok(try_submit(rig, manifest), &rig->err);
}

/* For the latest receipt. */
static struct waiting await(struct rig *rig, struct waiting waiting)
{
    waiting.ids = &rig->receipt.ids;
    assert_ok(client_wait(&rig->caller, &waiting, &rig->err), &rig->err);
    return waiting;
}

static void serve(struct rig *rig)
{
    rig->worker = worker_new(rig->queue->config, rig->queue->store, &(struct worker_options){.slots = 2}, &rig->err);
    assert_ok(rig->worker && worker_start(rig->worker, &rig->err), &rig->err);
}

static void with_no_worker_a_wait_runs_its_own_jobs_and_counts_their_ends(void **state)
{
    struct rig *rig = *state;
    queue_submit(rig->queue, "command: [echo, foreign]");
    submit(rig, "{command: [exit, '${{ matrix.code }}'], matrix: {code: [0, 1, 2]}}");
    struct waiting waiting = await(rig, (struct waiting){.execute = true});
    assert_int_equal(waiting.ended, 3);
    assert_int_equal(waiting.by_status[STATUS_SUCCEEDED], 1);
    assert_int_equal(waiting.by_status[STATUS_FAILED], 2);
    assert_sql(rig->queue, STATUSES, "queued succeeded failed failed");
}

static void a_wait_ends_at_its_deadline_or_its_stop_and_leaves_the_job(void **state)
{
    struct rig *rig = *state;
    submit(rig, "command: [echo, a]");
    struct waiting waiting = await(rig, (struct waiting){.deadline_ms = clock_steady_ms() + 20});
    assert_true(!waiting.ended && !waiting.stopped);
    OWNED_FD int stop_fd = eventfd(1, EFD_CLOEXEC);
    waiting = await(rig, (struct waiting){.stop_fd = stop_fd});
    assert_true(!waiting.ended && waiting.stopped);
    assert_sql(rig->queue, STATUSES, "queued");
    assert_int_equal(fake_get(FAKE_STARTS), 0);
}

static void jobs_go_to_a_serving_worker_and_come_back_when_it_stops(void **state)
{
    struct rig *rig = *state;
    serve(rig);
    submit(rig, "command: [hold, a]");
    fake_await(FAKE_RUNNING, 1);
    await(rig, (struct waiting){.execute = true, .deadline_ms = clock_steady_ms() + 50});
    bool working;
    assert_ok(client_check_worker(&rig->client, &working, &rig->err), &rig->err);
    assert_false(working);

    worker_free(TAKE(rig->worker));
    fake_release("a");
    await(rig, (struct waiting){.execute = true});
    assert_sql(rig->queue, "SELECT status FROM attempts ORDER BY attempt", "interrupted succeeded");
}

static bool transcribe(void *context, const struct job_state *job, const struct buffer both[2], int64_t retry,
                       struct error *err)
{
    (void)job, (void)err;
    if (retry)
        buffer_printf(context, "[attempt %d]", (int)retry);
    buffer_add(context, buffer_text(&both[0]));
    return true;
}

/* What job 1 has printed since that position, which is moved on, is appended to `text`. */
static const char *follow(struct rig *rig, struct output_position *position, struct buffer *text)
{
    OWNED(job_state) struct job_state job = {0};
    assert_ok(store_job_state(rig->client.store, 1, &job, &rig->err) &&
                  client_follow_output(&rig->caller, &job, position, transcribe, text, &rig->err),
              &rig->err);
    return buffer_text(text);
}

static bool has_printed(struct rig *rig, int64_t skip_bytes, const char *text, bool ended)
{
    OWNED(buffer) struct buffer printed = {0};
    struct output_position position = {.read_bytes = {skip_bytes}};
    return same_text(follow(rig, &position, &printed), text) && position.attempt_ended == ended;
}

static void following_gives_each_byte_of_each_attempt_once(void **state)
{
    struct rig *rig = *state;
    OWNED(buffer) struct buffer early = {0};
    OWNED(buffer) struct buffer late = {0};
    struct output_position position = {0};
    submit(rig, "command: [hold, a]");
    assert_ok(client_work(&rig->client, &rig->receipt.ids, &rig->err), &rig->err);
    assert_eventually(same_text(follow(rig, &position, &early), "a"));
    assert_ok(client_stop(&rig->client, WORKER_INTERRUPT, &rig->err), &rig->err);
    assert_string_equal(follow(rig, &position, &early), "a");
    fake_release("a");
    await(rig, (struct waiting){.execute = true});
    assert_string_equal(follow(rig, &position, &early), "a[attempt 2]a");
    assert_string_equal(follow(rig, &position, &early), "a[attempt 2]a");
    assert_string_equal(follow(rig, &(struct output_position){0}, &late), "a[attempt 2]a");
}

static void output_reads_the_same_before_and_after_a_cancel_that_names_its_caller(void **state)
{
    struct rig *rig = *state;
    submit(rig, "command: [hold, so far]");
    assert_true(has_printed(rig, 0, "", false));
    assert_ok(client_work(&rig->client, &rig->receipt.ids, &rig->err), &rig->err);
    assert_eventually(has_printed(rig, 3, "far", false));
    assert_ok(client_cancel(&rig->caller, &rig->receipt.ids, "too slow", &rig->err), &rig->err);
    await(rig, (struct waiting){0});
    assert_true(has_printed(rig, 3, "far", true));
    assert_sql(rig->queue, "SELECT status, reason FROM results", "cancelled|cancelled by ada: too slow");
}

static void a_signal_cancels_only_what_the_caller_created(void **state)
{
    struct rig *rig = *state;
    OWNED_FD int signal_fd = signals_open(&rig->err);
    serve(rig);
    queue_submit(rig->queue, "{command: [hold, first], key: same}");
    submit(rig, "{command: [hold, first], key: same}\n---\ncommand: [hold, own]");
    fake_await(FAKE_RUNNING, 2);
    raise(SIGTERM);
    struct waiting waiting = {.execute = true, .stop_fd = signal_fd};
    assert_ok(client_wait_or_cancel(&rig->caller, &rig->receipt, &waiting, &rig->err), &rig->err);
    assert_int_equal(waiting.signal, SIGTERM);
    assert_sql(rig->queue, STATUSES, "running cancelled");
}

static void to_a_confined_caller_nothing_exists_outside_its_scope(void **state)
{
    struct rig *rig = *state;
    queue_submit(rig->queue, "command: [echo, foreign]");
    rig->envelope.scope = "own";
    rig->caller.confined = true;
    submit(rig, "command: [echo, own]");
    OWNED(ids) struct ids seen = {0};
    assert_ok(client_find(&rig->caller, (struct job_filter){0}, 0, &seen, &rig->err), &rig->err);
    assert_true(seen.count == 1 && seen.items[0] == 2);

    OWNED(ids) struct ids both = ids_range(1, 2);
    assert_false(client_cancel(&rig->caller, &both, NULL, &rig->err));
    assert_contains(rig->err.message, "no job 1");
    assert_false(client_retry(&rig->caller, &both, false, new_receipt(rig), &rig->err));
    assert_contains(rig->err.message, "no job 1");
    assert_false(try_submit(rig, "{command: [echo], schedule: '@daily'}"));
    assert_contains(rig->err.message, "only the operator");
    assert_sql(rig->queue, STATUSES, "queued queued");
}

static bool try_step(struct rig *rig, int64_t sandbox, const char *verb, const char *word)
{
    OWNED(json) json_t *changes = json_pack("{s[ss]}", "command", verb, word);
    return kept_submit(&rig->caller, sandbox, changes, (struct request){.step = STEP_COMMAND}, new_receipt(rig),
                       &rig->err);
}

static void steps_run_in_order_in_one_sandbox_until_it_is_closed(void **state)
{
    struct rig *rig = *state;
    OWNED(json) json_t *manifest = json_object();
    int64_t id;
    rig->worker = kept_open(&rig->caller, manifest, (struct request){0}, HOUR_MS, &id, new_receipt(rig), &rig->err);
    assert_ok(rig->worker, &rig->err);
    assert_ok(try_step(rig, id, "exit", "1") && try_step(rig, id, "hold", "a") && try_step(rig, id, "echo", "b"),
              &rig->err);
    await_sql(rig->queue, STATUSES, "succeeded failed running queued");
    assert_ok(kept_close(&rig->caller, id, "done", &rig->err), &rig->err);
    assert_int_equal(fake_get(FAKE_STARTS), 1);
    assert_int_equal(fake_get(FAKE_ALIVE), 0);
    assert_sql(rig->queue, "SELECT status FROM results WHERE id > 2", "cancelled cancelled");
    assert_false(try_step(rig, id, "echo", "c"));
    assert_contains(rig->err.message, "closed");
}

/* Only the step's own transaction gives a reason that names the step. */
static void a_step_that_loses_its_sandbox_closes_it(void **state)
{
    struct rig *rig = *state;
    OWNED(json) json_t *manifest = json_object();
    int64_t id;
    rig->worker = kept_open(&rig->caller, manifest, (struct request){0}, HOUR_MS, &id, new_receipt(rig), &rig->err);
    assert_ok(rig->worker && try_step(rig, id, "die", "a"), &rig->err);
    await_sql(rig->queue, STATUSES, "succeeded failed");
    assert_false(try_step(rig, id, "echo", "b"));
    assert_contains(rig->err.message, "is closed (it ended in job 2: ");
    worker_free(TAKE(rig->worker));

    rig->worker = kept_open(&rig->caller, manifest, (struct request){0}, HOUR_MS, &id, new_receipt(rig), &rig->err);
    assert_ok(rig->worker && try_step(rig, id, "hold", "c"), &rig->err);
    assert_eventually(ends_with(fake_history(), "c"));
    worker_free(TAKE(rig->worker));
    assert_false(try_step(rig, id, "echo", "d"));
    assert_contains(rig->err.message, "is closed (it ended in job 4: its worker was told to stop)");
}

#define CLIENT_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(with_no_worker_a_wait_runs_its_own_jobs_and_counts_their_ends),
        CLIENT_TEST(a_wait_ends_at_its_deadline_or_its_stop_and_leaves_the_job),
        CLIENT_TEST(jobs_go_to_a_serving_worker_and_come_back_when_it_stops),
        CLIENT_TEST(following_gives_each_byte_of_each_attempt_once),
        CLIENT_TEST(output_reads_the_same_before_and_after_a_cancel_that_names_its_caller),
        CLIENT_TEST(a_signal_cancels_only_what_the_caller_created),
        CLIENT_TEST(to_a_confined_caller_nothing_exists_outside_its_scope),
        CLIENT_TEST(steps_run_in_order_in_one_sandbox_until_it_is_closed),
        CLIENT_TEST(a_step_that_loses_its_sandbox_closes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
