/* What the store counts as jobs come and go, and how /metrics prints it. */
#include "tests/unit/support/queue.h"

#include "batch/report/metrics.h"
#include "store/results/results.h"
#include "store/upkeep/upkeep.h"

static struct error err;

#define assert_metrics(queue, ...) check_metrics((queue), (const char *const[]){__VA_ARGS__, NULL})

static void check_metrics(struct queue *queue, const char *const *samples)
{
    OWNED(buffer) struct buffer text = {0};
    assert_ok(metrics_write(&(struct client){.store = queue->store}, &text, &err), &err);
    for (; *samples; samples++) {
        OWNED_MEMORY char *line = xasprintf("\nsandbatch_%s\n", *samples);
        assert_contains(text.data, line);
    }
}

static void run(struct queue *queue, enum status status, enum start_mode mode, int64_t run_ms)
{
    OWNED(claim) struct claim *claim = queue_claim(queue);
    OWNED(outcome) struct outcome outcome = outcome_with(status);
    outcome.start_mode = mode;
    outcome.startup_ms = 20;
    outcome.run_ms = run_ms;
    assert_ok(store_finish(queue->store, claim, &outcome, &err), &err);
}

static void gc_lowers_gauges_and_leaves_counters(void **state)
{
    struct queue *queue = *state;
    assert_metrics(queue, "jobs{status=\"failed\"} 0", "queue_oldest_age_seconds 0", "run_seconds_count 0");
    queue_submit(queue, "command: [true]\nlabels: {a: b}\nmatrix: {n: [1, 2, 3, 4]}\n");
    run(queue, STATUS_SUCCEEDED, START_COLD, 100);
    run(queue, STATUS_SUCCEEDED, START_WARM, 101);
    run(queue, STATUS_FAILED, START_WARM, 2 * HOUR_MS);
    assert_metrics(queue, "jobs{status=\"succeeded\"} 2", "jobs{status=\"running\"} 0", "queue_depth{token=\"\"} 1");

    struct gc_report report;
    assert_ok(store_gc(queue->store, &(struct retention){.older_than_ms = -1}, &report, &err), &err);
    assert_metrics(queue, "jobs{status=\"succeeded\"} 0", "jobs{status=\"queued\"} 1",
                   "jobs_finished_total{status=\"succeeded\"} 2", "jobs_finished_total{status=\"failed\"} 1",
                   "starts_total{mode=\"warm\"} 2", "startup_seconds_sum{mode=\"cold\"} 0.020",
                   "run_seconds_bucket{le=\"0.05\"} 0", "run_seconds_bucket{le=\"0.1\"} 1",
                   "run_seconds_bucket{le=\"3600\"} 2", "run_seconds_bucket{le=\"+Inf\"} 3", "run_seconds_count 3",
                   "run_seconds_sum 7200.201", "queue_seconds_count 3");
    assert_sql(queue, "SELECT * FROM label", "a|4 a=b|4");
}

static void estimates_are_not_counted_and_names_stay_text(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "command: [true]\n");
    OWNED(claim) struct claim *claim = queue_claim(queue);
    queue_sql(queue,
              "INSERT INTO service_day (day, service, url, calls, tokens) VALUES"
              "  (1, 'a\"b\\c' || char(10), 'u', 2, 30), (1, 'llm', 'u', 1, 5), "
              "(2, 'llm', 'u', 1, 4096);"
              "INSERT INTO service_call (job_id, attempt, sequence, service, day, refused, replayed, started_ms, "
              "charged_tokens, request_truncated, method, path) VALUES (1, 1, 1, 'llm', 2, 0, 0, 0, 4096, 0, '', '');"
              "INSERT INTO schedule (name, manifest, cron, timezone, overlap, catch_up, envelope, paused, next_ms) "
              "VALUES ('late', '', '', '', '', '', '', 0, 1), ('paused', '', '', '', '', '', '', 1, 1), "
              "('soon', '', '', '', '', '', '', 0, 1e15)");
    assert_metrics(queue, "service_tokens_total{service=\"a\\\"b\\\\c\\n\"} 30",
                   "service_tokens_total{service=\"llm\"} 5", "service_calls_total{service=\"llm\"} 2",
                   "schedules_overdue 1");
    assert_ok(store_release_owner(queue->store, "worker", NULL, &err), &err); /* now the estimate stands */
    assert_metrics(queue, "service_tokens_total{service=\"llm\"} 4101");
}

static void assert_found(struct queue *queue, struct job_filter filter, const char *expected)
{
    OWNED(ids) struct ids ids = {0};
    OWNED(buffer) struct buffer text = {0};
    assert_ok(store_find_jobs(queue->store, &filter, 4, &ids, &err), &err);
    for (size_t i = 0; i < ids.count; i++)
        buffer_printf(&text, "%s%lld", i ? " " : "", (long long)ids.items[i]);
    assert_string_equal(buffer_text(&text), expected);
}

#define LABELS(...)                                                                       \
    &(struct strings)                                                                     \
    {                                                                                     \
        (char **)(const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})) \
    }

static void indexed_filters_find_what_a_walk_would(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "command: [true]\nlabels: {all: '', n: '${{ matrix.n }}'}\nmatrix: {n: {range: [1, 1100]}}\n");
    queue_submit(queue, "command: [true]\nlabels: {n: '7'}\n");
    assert_found(queue, (struct job_filter){.labels = LABELS("n=7")}, "1101 7");
    assert_found(queue, (struct job_filter){.labels = LABELS("all", "n=7")}, "7");
    assert_found(queue, (struct job_filter){.labels = LABELS("all=", "n"), .before_id = 50}, "49 48 47 46");
    assert_found(queue, (struct job_filter){.labels = LABELS("n", "none")}, "");

    queue_sql(queue, "UPDATE job SET submitted_ms = iif(id IN (3, 900), 5000, 1000)"); /* the clock was set back */
    assert_found(queue, (struct job_filter){.since_ms = 5000}, "900 3");
    assert_found(queue, (struct job_filter){.since_ms = 1000, .before_id = 3}, "2 1");
    assert_found(queue, (struct job_filter){.since_ms = 5001}, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUEUE_TEST(gc_lowers_gauges_and_leaves_counters),
        QUEUE_TEST(estimates_are_not_counted_and_names_stay_text),
        QUEUE_TEST(indexed_filters_find_what_a_walk_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
