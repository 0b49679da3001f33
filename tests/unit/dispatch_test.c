/* What a worker runs when, and what becomes of its jobs, on the fake back end. */

#include <stdlib.h>

#include "batch/worker/worker.h"
#include "jobs/base/units.h"
#include "tests/unit/support/fake_backend.h"
#include "tests/unit/support/queue.h"

#define STATUSES "SELECT status FROM results ORDER BY id"
#define ATTEMPTS "SELECT job_id, status, reason_code FROM attempts ORDER BY job_id, attempt"

/* Here, so that teardown can end them after a failed assertion. */
static struct worker *workers[2];

static int setup(void **state)
{
    fake_begin();
    return queue_setup(state);
}

static int teardown(void **state)
{
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        if (workers[i])
            worker_free(TAKE(workers[i]));
    return fake_end() && queue_teardown(state) == 0 ? 0 : -1;
}

static struct worker *start(struct queue *queue, struct worker_options options)
{
    struct error err;
    struct worker **place = &workers[workers[0] != NULL];
    options.slots = options.slots ? options.slots : 2;
    options.memory_bytes = options.memory_bytes ? options.memory_bytes : 64 * GIB;
    assert_ok(*place = worker_new(queue->config, queue->store, &options, &err), &err);
    assert_ok(worker_start(*place, &err), &err);
    return *place;
}

static void await_end(struct worker *worker)
{
    struct error err;
    assert_ok(worker_wait(worker, &err), &err);
}

static void drain(struct queue *queue, int64_t slots)
{
    await_end(start(queue, (struct worker_options){.drain = true, .slots = slots}));
}

static void cancel(struct queue *queue, int64_t id)
{
    struct error err;
    OWNED(ids) struct ids ids = ids_range(id, id);
    assert_ok(store_cancel(queue->store, &ids, "the test cancelled it", &err), &err);
}

static void each_way_of_ending_is_recorded_and_costs_only_its_own_job(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "command: [exit, 3]");
    queue_submit(queue, "command: [die, now]");
    queue_submit(queue, "{command: [hold, late], limits: {timeout: 100ms}}");
    queue_submit(queue, "{command: [echo, first], priority: 1}");
    queue_submit(queue, "command: [echo, last]");
    drain(queue, 1);
    assert_string_equal(fake_history(), "first 3 now late last");
    assert_sql(queue, ATTEMPTS,
               "1|failed|exit_code 2|failed|sandbox_died 3|timeout|time_limit 4|succeeded|exited 5|succeeded|exited");
    assert_sql(queue, "SELECT stdout FROM results WHERE id > 2 ORDER BY id", "late first last");
}

static void a_job_starts_when_it_is_submitted_or_a_slot_comes_free(void **state)
{
    struct queue *queue = *state;
    start(queue, (struct worker_options){.slots = 2});
    queue_submit(queue, "command: [hold, a]");
    queue_submit(queue, "command: [hold, b]");
    queue_submit(queue, "command: [echo, c]");
    fake_await(FAKE_RUNNING, 2);
    assert_sql(queue, STATUSES, "running running queued");
    fake_release("b");
    await_sql(queue, STATUSES, "running succeeded succeeded");
    assert_int_equal(fake_get(FAKE_MOST_RUNNING), 2);
}

static void a_job_that_does_not_fit_holds_back_those_behind_it_and_then_runs_alone(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "{command: [hold, small], limits: {memory: 256M}}");
    queue_submit(queue, "{command: [hold, large], limits: {memory: 2G}}");
    queue_submit(queue, "{command: [echo, behind], limits: {memory: 256M}}");
    struct worker *worker = start(queue, (struct worker_options){.drain = true, .slots = 4, .memory_bytes = GIB});
    await_sql(queue, STATUSES, "running queued queued");
    fake_release("small");
    await_sql(queue, STATUSES, "succeeded running queued");
    fake_release("large");
    await_end(worker);
    assert_string_equal(fake_history(), "small large behind");
    assert_int_equal(fake_get(FAKE_MOST_RUNNING), 1);
}

static void a_cancel_stops_one_job_whether_it_runs_or_is_still_starting(void **state)
{
    struct queue *queue = *state;
    start(queue, (struct worker_options){.slots = 3});
    queue_submit(queue, "command: [hold, a]");
    queue_submit(queue, "command: [hold, b]");
    fake_await(FAKE_RUNNING, 2);
    fake_set(FAKE_SILENT, 1);
    queue_submit(queue, "command: [echo, never]");
    fake_await(FAKE_STARTS, 3);
    cancel(queue, 3);
    await_sql(queue, STATUSES, "running running cancelled");
    cancel(queue, 1);
    await_sql(queue, STATUSES, "cancelled running cancelled");
    fake_await(FAKE_ALIVE, 1);
    assert_null(strstr(fake_history(), "never"));
}

static void a_finishing_worker_starts_no_more_and_an_interrupted_one_gives_its_job_back(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "command: [hold, a]");
    queue_submit(queue, "command: [hold, b]");
    queue_submit(queue, "command: [echo, c]");
    struct worker *worker = start(queue, (struct worker_options){.slots = 2});
    fake_await(FAKE_RUNNING, 2);
    worker_ask(worker, WORKER_FINISH);
    fake_release("a");
    await_sql(queue, STATUSES, "succeeded running queued");
    worker_ask(worker, WORKER_INTERRUPT);
    await_end(worker);
    assert_int_equal(fake_get(FAKE_ALIVE), 0);
    assert_sql(queue, STATUSES, "succeeded queued queued");
    assert_sql(queue, ATTEMPTS, "1|succeeded|exited 2|interrupted|worker_stopped");
}

static void a_start_is_tried_again_only_if_its_failure_is_transient(void **state)
{
    struct queue *queue = *state;
    fake_set(FAKE_FAILING_STARTS, 1);
    fake_set(FAKE_TRANSIENT_STARTS, 1);
    queue_submit(queue, "command: [echo, a]");
    queue_submit(queue, "command: [echo, b]");
    drain(queue, 1);
    assert_sql(queue, ATTEMPTS, "1|error|start_failed 2|error|start_failed 2|succeeded|exited");
}

static void a_job_is_not_run_again_while_its_last_sandbox_may_exist(void **state)
{
    struct queue *queue = *state;
    fake_set(FAKE_FAILING_DESTROYS, 1);
    queue_submit(queue, "{command: [die, twice], retries: {max: 1, backoff: 1ms}}");
    start(queue, (struct worker_options){.slots = 2});
    fake_await(FAKE_STARTS, 2);
    await_sql(queue, STATUSES, "failed");
    assert_int_equal(fake_get(FAKE_MOST_ALIVE), 1);
    assert_string_equal(fake_history(), "twice twice");
}

static void a_focused_worker_runs_its_own_jobs_and_what_they_need(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "command: [echo, needed]");
    queue_submit(queue, "command: [echo, foreign]");
    queue_submit(queue, "{command: [echo, own], needs: [1]}");
    struct error err;
    OWNED(ids) struct ids ids = ids_range(3, 3);
    assert_ok(store_focus(queue->store, &ids, &err), &err);
    await_end(start(queue, (struct worker_options){.role = WORKER_FOCUSED, .drain = true}));
    assert_string_equal(fake_history(), "needed own");
    assert_sql(queue, STATUSES, "succeeded queued succeeded");
}

static void two_warm_workers_run_each_job_once(void **state)
{
    struct queue *queue = *state;
    const struct worker_options options = {.slots = 4, .pool.warm = 2};
    start(queue, options);
    start(queue, options);
    queue_submit(queue, "{command: [echo, '${{ matrix.n }}'], matrix: {n: {range: [1, 40]}}}");
    queue_submit(queue, "{command: [echo, '${{ matrix.n }}'], matrix: {n: {range: [41, 60]}}, isolation: shared}");
    await_sql(queue, "SELECT count(*) FROM results WHERE status = 'succeeded' AND stdout = CAST(id AS TEXT)", "60");
    assert_sql(queue, "SELECT count(*) FROM attempts", "60");
    assert_int_equal(strlen(fake_history()), 9 * 2 + 51 * 3 - 1); /* the numbers to 60, once each */
}

#define WORKER_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKER_TEST(each_way_of_ending_is_recorded_and_costs_only_its_own_job),
        WORKER_TEST(a_job_starts_when_it_is_submitted_or_a_slot_comes_free),
        WORKER_TEST(a_job_that_does_not_fit_holds_back_those_behind_it_and_then_runs_alone),
        WORKER_TEST(a_cancel_stops_one_job_whether_it_runs_or_is_still_starting),
        WORKER_TEST(a_finishing_worker_starts_no_more_and_an_interrupted_one_gives_its_job_back),
        WORKER_TEST(a_start_is_tried_again_only_if_its_failure_is_transient),
        WORKER_TEST(a_job_is_not_run_again_while_its_last_sandbox_may_exist),
        WORKER_TEST(a_focused_worker_runs_its_own_jobs_and_what_they_need),
        WORKER_TEST(two_warm_workers_run_each_job_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
