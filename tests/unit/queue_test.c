/* Claiming, recording, retrying and cancelling. */
#include "tests/unit/support/queue.h"

#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>

#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "store/connection/wakeup.h"
#include "store/queue/next_attempt.h"
#include "store/queue/outbox.h"
#include "store/queue/sandboxes.h"

#define JOB "command: [true]\n"
#define ONLINE JOB "policy: online\nnetwork: {allow: [example.org]}\n"

static struct error err;

static int64_t claim_id(struct queue *queue, struct claim_request request)
{
    OWNED(claim) struct claim *claim = NULL;
    request.owner = "worker";
    assert_ok(store_claim(queue->store, &request, &claim, &err), &err);
    return claim ? claim->job_id : 0;
}

static void kill_worker(struct queue *queue)
{
    assert_ok(store_release_owner(queue->store, "worker", NULL, &err), &err);
}

static void an_outcome_reaches_the_views(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "name: one\ncommand: [echo, hi]\nlabels: {team: data}\n");
    assert_sql(queue, "SELECT status, reason_code, attempts, stdout, started_at FROM results",
               "queued|waiting_for_worker|0|NULL|NULL");
    OWNED(claim) struct claim *claim = queue_claim(queue);
    assert_sql(queue, "SELECT status, reason, attempts, finished_at FROM results", "running|NULL|1|NULL");

    OWNED(outcome) struct outcome outcome = outcome_with(STATUS_SUCCEEDED);
    buffer_append(&outcome.out.kept, "a\0\xff", 3);
    outcome.out.total_bytes = 3;
    outcome.run_ms = 7;
    outcome.result = xstrdup("{\"n\": 12345678901234567890123}");
    outcome_add_artifact(&outcome, queue->home, "empty", 0, 0);
    outcome_add_artifact(&outcome, queue->home, "d/small", 'x', 3);
    findings_add(&outcome.findings, "stdout", "secret", "flagged", "a token");
    assert_ok(store_finish(queue->store, claim, &outcome, &err), &err);

    assert_sql(queue, "SELECT name, status, exit_code, signal, command, labels, run_ms, cpu_ms, result FROM results",
               "one|succeeded|0|NULL|[\"echo\",\"hi\"]|{\"team\":\"data\"}|7|NULL|{\"n\": 12345678901234567890123}");
    assert_sql(queue, "SELECT hex(stdout_raw), stdout, typeof(stderr), typeof(stderr_raw) FROM results",
               "6100FF|a\ufffd\ufffd|text|blob");
    assert_sql(
        queue,
        "SELECT count(*) FROM results WHERE finished_at > datetime('now', '-1 hour') AND length(finished_at) = 23",
        "1");
    assert_sql(queue, "SELECT path, size, quote(content) FROM artifacts ORDER BY path",
               "d/small|3|X'787878' empty|0|X''");
    assert_sql(queue, "SELECT attempt, source FROM findings", "1|stdout");
    assert_sql(queue, "SELECT kind FROM events ORDER BY sequence", "queued running succeeded");
}

static void finishing_twice_records_once(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "retries: {max: 1, backoff: 0}\n");
    OWNED(claim) struct claim *first = queue_claim(queue);
    OWNED(outcome) struct outcome outcome = outcome_with(STATUS_FAILED);
    assert_ok(store_finish(queue->store, first, &outcome, &err), &err);
    OWNED(claim) struct claim *second = queue_claim(queue);
    assert_ok(store_finish(queue->store, first, &outcome, &err), &err);
    assert_sql(queue, "SELECT status FROM attempts", "failed running");
}

static void priority_goes_first_and_waiting_raises_it(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "---\n" JOB "priority: 2\n---\n" JOB "priority: -1\n---\n" JOB "---\n" JOB);
    assert_int_equal(queue_run(queue, STATUS_SUCCEEDED), 2);
    assert_int_equal(queue_run(queue, STATUS_SUCCEEDED), 1);
    /* As if the rest had been submitted 25 minutes ago. */
    queue_sql(queue, "UPDATE job SET rank = rank - 25 * 60000");
    queue_submit(queue, JOB "priority: 2\n---\n" JOB "priority: 3\n");
    static const int64_t order[] = {7, 4, 5, 6, 3};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        assert_int_equal(queue_run(queue, STATUS_SUCCEEDED), order[i]);
}

static void a_large_job_holds_back_those_behind_it(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "limits: {memory: 2G}\n---\n" JOB "limits: {memory: 256M}\n");
    struct claim_request busy = {.memory_bytes = GIB, .cpu_millis = 4000};
    assert_int_equal(claim_id(queue, busy), 0);
    assert_int_equal(claim_id(queue, (struct claim_request){.idle = true}), 1);
    assert_int_equal(claim_id(queue, (struct claim_request){.memory_bytes = GIB, .cpu_millis = 500}), 0);
    assert_int_equal(claim_id(queue, busy), 2);
}

static void a_focused_claim_takes_only_its_jobs_and_their_needs(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "---\nname: a\n" JOB "---\n" JOB "needs: [a]\n");
    for (int i = 0; i < 100; i++)
        queue_submit(queue, JOB);
    struct claim_request focused = {.focused = true, .idle = true};
    assert_int_equal(claim_id(queue, focused), 0);
    OWNED(ids) struct ids few = ids_range(3, 3);
    assert_ok(store_focus(queue->store, &few, &err), &err);
    assert_int_equal(claim_id(queue, focused), 2);
    assert_int_equal(claim_id(queue, focused), 0);
    OWNED(ids) struct ids many = ids_range(10, 103);
    assert_ok(store_focus(queue->store, &many, &err), &err);
    assert_int_equal(claim_id(queue, focused), 10);
    store_unfocus(queue->store, 11);
    assert_int_equal(claim_id(queue, focused), 12);
}

static void *claim_all(void *home)
{
    struct error own;
    OWNED(store) struct store *store = store_open(home, &own);
    for (struct claim *claim;
         store && store_claim(store, &(struct claim_request){.owner = "w", .idle = true}, &claim, &own);) {
        if (!claim)
            return home;
        claim_free(claim);
    }
    return NULL;
}

static void workers_that_claim_at_once_never_share_a_job(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "matrix: {a: [0,1,2,3,4,5,6,7,8,9], b: [0,1,2,3,4,5,6,7,8,9]}\n");
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, claim_all, queue->home);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *finished;
        pthread_join(threads[i], &finished);
        assert_non_null(finished);
    }
    assert_sql(queue, "SELECT count(*), count(DISTINCT job_id) FROM attempts", "100|100");
}

static void an_unreadable_job_does_not_block_the_line(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "---\n" JOB);
    queue_sql(queue, "UPDATE job SET spec = '{' WHERE id = 1");
    assert_int_equal(queue_run(queue, STATUS_SUCCEEDED), 2);
    assert_sql(queue, "SELECT status, reason_code FROM results WHERE id = 1", "error|internal");
}

static void retries_wait_out_a_doubling_back_off(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "retries: {max: 2, backoff: 1h}\n");
    for (int64_t hours = 1; hours <= 2; hours++) {
        queue_run(queue, STATUS_FAILED);
        assert_sql(queue, "SELECT status, reason_code FROM results", "queued|waiting_to_retry");
        assert_null(queue_claim(queue));
        int64_t due_ms;
        assert_ok(store_next_retry_ms(queue->store, false, &due_ms, &err), &err);
        assert_in_range(due_ms - clock_now_ms(), hours * HOUR_MS - 10 * MINUTE_MS, hours * HOUR_MS);
        assert_ok(store_next_retry_ms(queue->store, true, &due_ms, &err), &err);
        assert_true(due_ms == NEVER_MS);
        queue_sql(queue, "UPDATE job SET due_ms = 1");
    }
    queue_run(queue, STATUS_FAILED);
    assert_sql(queue, "SELECT status, attempts FROM results", "failed|3");
}

static void what_earns_another_attempt(void **state)
{
    (void)state;
    const struct retries two = {2, 10 * SECOND_MS, 1U << STATUS_FAILED};
    const struct {
        struct job_row job;
        struct outcome outcome;
        struct next_attempt expected;
    } cases[] = {
        {{.retries = two}, {.status = STATUS_FAILED}, {true, true, 10 * SECOND_MS, NULL}},
        {{.retries = two, .retried = 2}, {.status = STATUS_FAILED}, {0}},
        {{.retries = two}, {.status = STATUS_TIMEOUT}, {0}},
        {{.retries = {2, 0, ~0U}}, {.status = STATUS_CANCELLED}, {0}},
        {{.retries = {999, HOUR_MS, ~0U}, .retried = 900}, {.status = STATUS_OOM}, {true, true, DAY_MS, NULL}},
        {{.retries = two}, {.status = STATUS_INTERRUPTED, .started = true}, {true, false, 0, NULL}},
        {{.free_attempts = INTERRUPTED_ATTEMPTS_MAX}, {.status = STATUS_INTERRUPTED}, {0}},
        {{.free_attempts = 2}, {.status = STATUS_ERROR, .transient = true}, {true, false, 4 * SECOND_MS, NULL}},
        {{.free_attempts = TRANSIENT_ATTEMPTS_MAX}, {.status = STATUS_ERROR, .transient = true}, {0}},
        {{.uses_gateway = true}, {.status = STATUS_ERROR, .transient = true}, {true, false, SECOND_MS, NULL}},
        {{.uses_gateway = true}, {.status = STATUS_ERROR, .transient = true, .started = true}, {0}},
        {{.uses_gateway = true, .retries = two},
         {.status = STATUS_INTERRUPTED, .started = true},
         {true, true, 10 * SECOND_MS, NULL}},
        {{.sandbox = 1, .retries = two}, {.status = STATUS_INTERRUPTED}, {0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct next_attempt got = next_attempt_decide(&cases[i].job, &cases[i].outcome), expected = cases[i].expected;
        if (got.again != expected.again || got.charged != expected.charged || got.delay_ms != expected.delay_ms)
            fail_msg("case %zu: again %d, charged %d, after %ld ms", i, got.again, got.charged, (long)got.delay_ms);
    }
}

static void a_dead_workers_job_runs_again_a_bounded_number_of_times(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB);
    while (claim_id(queue, (struct claim_request){.idle = true})) {
        OWNED(strings) struct strings owners = {0};
        assert_ok(store_owners(queue->store, &owners, &err), &err);
        assert_true(strings_contain(&owners, "worker"));
        kill_worker(queue);
    }
    assert_sql(queue, "SELECT status, reason_code, attempts FROM results", "error|worker_died|6");
    assert_sql(queue, "SELECT DISTINCT status, stdout FROM attempts", "interrupted|NULL");
}

static void a_job_with_network_access_runs_again_only_by_its_retries(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, ONLINE "---\n" ONLINE "retries: 1\n");
    while (claim_id(queue, (struct claim_request){.idle = true}))
        continue;
    kill_worker(queue);
    assert_sql(queue, "SELECT status, reason_code FROM results", "error|worker_died queued|waiting_to_retry");
    assert_contains(queue_sql(queue, "SELECT reason FROM results WHERE id = 1"), "network access");
}

static void cancel_ends_waiting_jobs_and_marks_running_ones(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, JOB "---\n" JOB "retries: 5\n---\nname: a\n" JOB "---\n" JOB "needs: [a]\n");
    queue_run(queue, STATUS_SUCCEEDED);
    OWNED(claim) struct claim *claim = queue_claim(queue);
    OWNED(ids) struct ids all = ids_range(1, 4);
    assert_ok(store_cancel(queue->store, &all, "enough", &err), &err);
    assert_sql(queue, "SELECT status FROM results", "succeeded running cancelled cancelled");

    OWNED(ids) struct ids marked = {0};
    assert_ok(store_cancel_requests(queue->store, "worker", &marked, &err), &err);
    assert_int_equal(marked.count, 1);
    OWNED(outcome) struct outcome outcome = outcome_with(STATUS_FAILED);
    assert_ok(store_finish(queue->store, claim, &outcome, &err), &err);
    assert_sql(queue, "SELECT status, reason, attempts FROM results WHERE id = 2", "cancelled|enough|1");
}

/* "JOB TARGET" of the next entry of the outbox, which is job 0 if none is due. */
static const char *claim_entry(struct queue *queue)
{
    static char text[64];
    OWNED(outbox_entry) struct outbox_entry entry = {0};
    for (enum outbox_kind kind = 0; kind < OUTBOX_KIND_COUNT && !entry.job_id; kind++)
        assert_ok(store_outbox_claim(queue->store, kind, "worker", &entry, &err), &err);
    snprintf(text, sizeof(text), "%d %s", (int)entry.job_id, entry.target ? entry.target : "");
    return text;
}

static void on_finish_hears_of_each_job_until_it_succeeds(void **state)
{
    struct queue *queue = *state;
    store_outbox_enable(queue->store);
    queue_submit(queue, "name: a\n" JOB "---\n" JOB "needs: [a]\n");
    queue_run(queue, STATUS_FAILED);
    const struct outbox_entry first = {1, OUTBOX_HOOK, ""}, second = {2, OUTBOX_HOOK, ""};
    assert_string_equal(claim_entry(queue), "1 ");
    assert_ok(store_outbox_failed(queue->store, &first, "exit 1", &err), &err);
    for (int round = 0; round < 2; round++) {
        kill_worker(queue);
        queue_sql(queue, "UPDATE outbox SET due_ms = due_ms + 3600000 WHERE failures");
        assert_string_equal(claim_entry(queue), "2 ");
    }
    assert_ok(store_outbox_done(queue->store, &second, &err), &err);
    assert_string_equal(claim_entry(queue), "0 ");
    int64_t due_ms;
    assert_ok(store_outbox_next_ms(queue->store, OUTBOX_HOOK, &due_ms, &err), &err);
    assert_in_range(due_ms - clock_now_ms(), HOUR_MS, 2 * HOUR_MS + 5 * SECOND_MS);
    assert_sql(queue, "SELECT job_id, detail FROM events WHERE kind = 'on_finish_failed'", "1|exit 1");
    for (int round = 0; round < 20; round++)
        assert_ok(store_outbox_failed(queue->store, &first, "exit 1", &err), &err);
    assert_sql(queue, "SELECT count(*) FROM events WHERE kind = 'on_finish_failed'", "10");
}

static void a_delivery_falls_due_with_the_result_and_is_tried_before_the_hook(void **state)
{
    struct queue *queue = *state;
    store_outbox_enable(queue->store);
    queue_submit(queue, JOB);
    queue_sql(queue, "INSERT INTO outbox (job_id, kind, target) VALUES (1, 'delivery', '/to')");
    assert_string_equal(claim_entry(queue), "0 ");
    queue_run(queue, STATUS_SUCCEEDED);
    assert_string_equal(claim_entry(queue), "1 /to");
    assert_string_equal(claim_entry(queue), "0 ");
    assert_ok(store_outbox_failed(queue->store, &(struct outbox_entry){1, OUTBOX_DELIVERY, "/to"}, "full", &err), &err);
    assert_string_equal(claim_entry(queue), "1 ");
}

static int64_t open_sandbox(struct queue *queue, int64_t idle_ms)
{
    queue_submit(queue, JOB);
    OWNED(claim) struct claim *model = queue_claim(queue);
    int64_t id;
    assert_ok(store_sandbox_open(
                  queue->store, &(struct kept_request){"worker", NULL, model->spec, model->policy, idle_ms}, &id, &err),
              &err);
    return id;
}

static void steps_run_in_order_and_end_with_their_sandbox(void **state)
{
    struct queue *queue = *state;
    struct submit_options step = {.sandbox = open_sandbox(queue, HOUR_MS)};
    assert_ok(queue_try_submit(queue, JOB "---\n" JOB "priority: 9\n", &step, NULL, &err), &err);
    assert_false(
        queue_try_submit(queue, JOB, &(struct submit_options){.scope = "other", .sandbox = step.sandbox}, NULL, &err));
    assert_null(queue_claim(queue));
    assert_int_equal(claim_id(queue, (struct claim_request){.sandbox = step.sandbox}), 2);

    kill_worker(queue);
    assert_sql(queue, "SELECT status, reason_code FROM results WHERE sandbox",
               "error|worker_died cancelled|sandbox_closed");
    assert_false(queue_try_submit(queue, JOB, &step, NULL, &err));
    assert_contains(err.message, "is closed");
}

static void whoever_sees_a_step_end_sees_that_its_sandbox_was_lost(void **state)
{
    struct queue *queue = *state;
    struct submit_options step = {.sandbox = open_sandbox(queue, HOUR_MS)};
    assert_ok(queue_try_submit(queue, JOB "---\n" JOB, &step, NULL, &err), &err);
    OWNED(claim) struct claim *claim = NULL;
    struct claim_request request = {.owner = "worker", .sandbox = step.sandbox, .idle = true};
    assert_ok(store_claim(queue->store, &request, &claim, &err), &err);

    OWNED(outcome) struct outcome outcome = outcome_with(STATUS_FAILED);
    outcome_set(&outcome, STATUS_OOM, REASON_MEMORY_LIMIT, "too large");
    outcome.lost_sandbox = step.sandbox;
    assert_ok(store_finish(queue->store, claim, &outcome, &err), &err);
    assert_sql(queue, "SELECT status, reason_code FROM results WHERE sandbox",
               "oom|memory_limit cancelled|sandbox_closed");
    assert_false(queue_try_submit(queue, JOB, &step, NULL, &err));
    assert_contains(err.message, "is closed (it ended in job 2: too large)");
}

static void only_an_idle_sandbox_expires(void **state)
{
    struct queue *queue = *state;
    int64_t id = open_sandbox(queue, HOUR_MS), due_ms;
    assert_ok(queue_try_submit(queue, JOB, &(struct submit_options){.sandbox = id}, NULL, &err), &err);
    OWNED(ids) struct ids step = ids_range(2, 2);
    for (int round = 0; round < 3; round++) {
        if (round == 1)
            assert_ok(store_cancel(queue->store, &step, NULL, &err), &err);
        else
            queue_sql(queue, "UPDATE sandbox SET used_ms = 1");
        assert_ok(store_sandbox_expire(queue->store, id, &due_ms, &err), &err);
        assert_int_equal(due_ms == 0, round == 2);
    }
    OWNED(kept_sandbox) struct kept_sandbox sandbox = {0};
    assert_ok(store_sandbox_get(queue->store, id, &sandbox, &err), &err);
    assert_int_equal(sandbox.state, KEPT_CLOSING);
    assert_string_equal(sandbox.reason, "it was idle for 1h");
}

static bool was_woken(struct wakeup *wakeup)
{
    bool woken = poll(&(struct pollfd){.fd = wakeup_fd(wakeup), .events = POLLIN}, 1, 0) == 1;
    wakeup_clear(wakeup);
    return woken;
}

static void wakeups_come_for_changes_and_not_for_looking(void **state)
{
    struct queue *queue = *state;
    OWNED(wakeup) struct wakeup *work = wakeup_listen(queue->home, WAKE_WORK, &err);
    OWNED(wakeup) struct wakeup *result = wakeup_listen(queue->home, WAKE_RESULT, &err);
    OWNED_MEMORY char *dead = path_join(queue->home, "run/wakeups/work-dead");
    assert_int_equal(mkfifo(dead, 0600), 0);
    assert_null(queue_claim(queue));
    assert_false(was_woken(work) || was_woken(result));

    queue_submit(queue, JOB);
    assert_true(was_woken(work) && was_woken(result));
    assert_false(file_exists(dead));
    queue_run(queue, STATUS_SUCCEEDED);
    assert_true(was_woken(result));
    assert_false(was_woken(work) || was_woken(result));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(an_outcome_reaches_the_views),
        QUEUE_TEST(finishing_twice_records_once),
        QUEUE_TEST(priority_goes_first_and_waiting_raises_it),
        QUEUE_TEST(a_large_job_holds_back_those_behind_it),
        QUEUE_TEST(a_focused_claim_takes_only_its_jobs_and_their_needs),
        QUEUE_TEST(workers_that_claim_at_once_never_share_a_job),
        QUEUE_TEST(an_unreadable_job_does_not_block_the_line),
        QUEUE_TEST(retries_wait_out_a_doubling_back_off),
        QUEUE_TEST(what_earns_another_attempt),
        QUEUE_TEST(a_dead_workers_job_runs_again_a_bounded_number_of_times),
        QUEUE_TEST(a_job_with_network_access_runs_again_only_by_its_retries),
        QUEUE_TEST(cancel_ends_waiting_jobs_and_marks_running_ones),
        QUEUE_TEST(on_finish_hears_of_each_job_until_it_succeeds),
        QUEUE_TEST(a_delivery_falls_due_with_the_result_and_is_tried_before_the_hook),
        QUEUE_TEST(steps_run_in_order_and_end_with_their_sandbox),
        QUEUE_TEST(whoever_sees_a_step_end_sees_that_its_sandbox_was_lost),
        QUEUE_TEST(only_an_idle_sandbox_expires),
        QUEUE_TEST(wakeups_come_for_changes_and_not_for_looking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
