/* Schedules with an injected clock. Nothing runs, so a job stays queued until a test cancels it. */
#include "tests/unit/support/queue.h"

#include <pthread.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

#include "batch/worker/schedule_manifest.h"
#include "batch/worker/scheduler.h"
#include "store/upkeep/upkeep.h"

struct fixture {
    void *folder;
    char *manifest;
    struct config *config;
    struct store *store;
    struct buffer answer;
};

static int fixture_setup(void **state)
{
    struct error err;
    struct fixture *fixture = *state = xcalloc(1, sizeof(*fixture));
    scratch_setup(&fixture->folder);
    OWNED_MEMORY char *home = path_join(fixture->folder, "home");
    fixture->manifest = path_join(fixture->folder, "work/job.yaml");
    assert_ok((fixture->config = config_load(home, &err)) && (fixture->store = store_open(fixture->config->home, &err)),
              &err);
    return 0;
}

static int fixture_teardown(void **state)
{
    struct fixture *fixture = *state;
    store_close(fixture->store);
    config_free(fixture->config);
    buffer_cleanup(&fixture->answer);
    free(fixture->manifest);
    int result = scratch_teardown(&fixture->folder);
    free(fixture);
    return result;
}

static int64_t at(const char *text)
{
    int64_t epoch_ms = 0;
    assert_true(time_parse(text, &epoch_ms));
    return epoch_ms;
}

static void write_manifest(const struct fixture *fixture, const char *text)
{
    scratch_write(fixture->folder, "work/job.yaml", text, strlen(text));
}

static void add_within(const struct fixture *fixture, struct envelope envelope, const char *manifest, const char *now)
{
    struct error err;
    OWNED(schedule) struct schedule schedule = {0};
    envelope.config = fixture->config;
    write_manifest(fixture, manifest);
    assert_ok(schedule_from_manifest(fixture->manifest, NULL, &envelope, at(now), &schedule, &err), &err);
    assert_ok(store_schedule_add(fixture->store, &schedule, &err), &err);
}

/* At midnight on 1 January 2027. */
static void add(const struct fixture *fixture, const char *schedule)
{
    OWNED_MEMORY char *manifest = xasprintf("command: date\nschedule: {%s}\n", schedule);
    add_within(fixture, (struct envelope){0}, manifest, "2027-01-01");
}

/* Fires all that is due, and gives the time of the next firing. */
static int64_t tick(const struct fixture *fixture, const char *now)
{
    struct error err;
    int64_t next_ms;
    do {
        assert_ok(scheduler_fire_due(fixture->store, fixture->config, at(now), &err), &err);
        assert_ok(store_schedules_next_ms(fixture->store, &next_ms, &err), &err);
    } while (next_ms <= at(now));
    return next_ms;
}

static int add_row(void *answer, int count, char **values, char **names)
{
    (void)names;
    for (int i = 0; i < count; i++)
        buffer_printf(answer, "%s%s", values[i] ? values[i] : "-", i + 1 < count ? " " : ";");
    return 0;
}

static const char *ask(struct fixture *fixture, const char *sql)
{
    OWNED_MEMORY char *path = path_join(fixture->config->home, "sandbatch.db");
    sqlite3 *db;
    buffer_cleanup(&fixture->answer);
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    if (sqlite3_exec(db, sql, add_row, &fixture->answer, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    sqlite3_close(db);
    return buffer_text(&fixture->answer);
}

/* "01:00 waiting_for_worker;" for each job. */
static const char *firings(struct fixture *fixture)
{
    return ask(fixture, "SELECT substr(scheduled_for, 12, 5), reason_code FROM results ORDER BY id");
}

static void finish_job(const struct fixture *fixture, int64_t id)
{
    struct error err;
    assert_ok(store_cancel(fixture->store, &(struct ids){&id, 1}, NULL, &err), &err);
}

static void a_schedule_fires_once_at_its_time_and_says_when_to_call_again(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(tick(fixture, "2027-01-01"), NEVER_MS);
    add(fixture, "cron: '@hourly'");
    assert_int_equal(tick(fixture, "2027-01-01T00:59:59.999"), at("2027-01-01T01:00"));
    assert_string_equal(firings(fixture), "");
    assert_int_equal(tick(fixture, "2027-01-01T01:00"), at("2027-01-01T02:00"));
    tick(fixture, "2027-01-01T01:00");
    tick(fixture, "2027-01-01T00:30"); /* the clock is put back */
    tick(fixture, "2027-01-01T01:00:01");
    assert_string_equal(firings(fixture), "01:00 waiting_for_worker;");
    assert_string_equal(ask(fixture, "SELECT name, last_at, next_at FROM schedules"),
                        "job 2027-01-01 01:00:00.000 2027-01-01 02:00:00.000;");
}

static void half_past_two_runs_once_on_the_night_that_it_does_not_exist(void **state)
{
    struct fixture *fixture = *state;
    add_within(fixture, (struct envelope){0},
               "command: date\nschedule: {cron: 30 2 * * *, timezone: Europe/Amsterdam, overlap: queue}",
               "2027-03-27T12:00");
    for (int64_t now_ms = at("2027-03-27T23:00"); now_ms < at("2027-03-28T06:00"); now_ms += MINUTE_MS)
        tick(fixture, time_iso(now_ms).text);
    assert_string_equal(firings(fixture), "01:00 waiting_for_worker;");
}

static void three_hours_down_give_one_catch_up_run_and_then_the_usual_ones(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '* * * * *'");
    assert_int_equal(tick(fixture, "2027-01-01T03:00:30"), at("2027-01-01T03:01"));
    finish_job(fixture, 2);
    tick(fixture, "2027-01-01T03:01");
    assert_string_equal(firings(fixture), "00:01 missed;03:00 cancelled;03:01 waiting_for_worker;");
    assert_contains(ask(fixture, "SELECT status, reason FROM results WHERE id = 1"),
                    "skipped 179 firings, from 2027-01-01T00:01:00Z to 2027-01-01T02:59:00Z, were missed");
}

static void catch_up_all_runs_each_missed_firing_in_turn(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly', catch_up: all");
    tick(fixture, "2027-01-01T03:00");
    finish_job(fixture, 1);
    tick(fixture, "2027-01-01T04:00");
    assert_string_equal(firings(fixture),
                        "01:00 cancelled;02:00 waiting_for_worker;03:00 waiting_for_overlap;04:00 overlap;");
}

static void catch_up_none_runs_only_what_is_on_time(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly', catch_up: none");
    assert_int_equal(tick(fixture, "2027-01-01T03:30"), at("2027-01-01T04:00"));
    tick(fixture, "2027-01-01T06:01");
    tick(fixture, "2027-01-01T07:03");
    assert_string_equal(firings(fixture), "01:00 missed;04:00 missed;06:00 waiting_for_worker;07:00 missed;");
    assert_string_equal(ask(fixture, "SELECT CAST(reason AS INTEGER) FROM results WHERE status = 'skipped'"), "3;2;1;");
}

static void a_backlog_that_an_edited_schedule_drops_is_recorded_as_missed(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly', catch_up: all");
    write_manifest(fixture, "command: date\nschedule: {cron: '@daily', catch_up: all}");
    assert_int_equal(tick(fixture, "2027-01-01T04:30"), at("2027-01-02"));
    assert_string_equal(firings(fixture), "02:00 missed;01:00 waiting_for_worker;");
    assert_contains(ask(fixture, "SELECT reason FROM results WHERE id = 1"), "3 firings");
}

static void overlap_skip_is_recorded_while_the_last_run_is_still_queued(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly'");
    tick(fixture, "2027-01-01T01:00");
    tick(fixture, "2027-01-01T02:00");
    assert_string_equal(ask(fixture, "SELECT status, reason_code, schedule FROM results WHERE id = 2"),
                        "skipped overlap job;");
    finish_job(fixture, 1);
    tick(fixture, "2027-01-01T03:00");
    assert_string_equal(firings(fixture), "01:00 cancelled;02:00 overlap;03:00 waiting_for_worker;");
}

static void overlap_queue_waits_for_the_earlier_run(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly', overlap: queue");
    tick(fixture, "2027-01-01T01:00");
    tick(fixture, "2027-01-01T02:00");
    assert_string_equal(firings(fixture), "01:00 waiting_for_worker;02:00 waiting_for_overlap;");
    finish_job(fixture, 1);
    assert_string_equal(firings(fixture), "01:00 cancelled;02:00 waiting_for_worker;");
}

static void overlap_replace_cancels_the_earlier_run(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly', overlap: replace");
    tick(fixture, "2027-01-01T01:00");
    tick(fixture, "2027-01-01T02:00");
    assert_string_equal(firings(fixture), "01:00 replaced;02:00 waiting_for_worker;");
}

static void each_firing_reads_the_manifest_afresh_with_its_times(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly'");
    write_manifest(fixture, "command: [echo, new]\nschedule: {cron: 0 9 * * *, timezone: Asia/Tokyo}");
    assert_int_equal(tick(fixture, "2027-01-01T01:00"), at("2027-01-02T00:00"));
    assert_string_equal(ask(fixture, "SELECT command FROM results"), "[\"echo\",\"new\"];");
    assert_string_equal(ask(fixture, "SELECT cron, timezone FROM schedules"), "0 9 * * * Asia/Tokyo;");
}

static void a_manifest_that_has_become_invalid_is_an_error_row_each_time(void **state)
{
    struct fixture *fixture = *state;
    static const char *const cases[][2] = {
        {"comand: date\nschedule: {cron: '@hourly'}", "job.yaml:1:1: unknown key"},
        {"command: date", "has no schedule"},
        {"command: date\nneeds: [99]\nschedule: {cron: '@hourly'}", "needs"},
        {"command: date\npolicy: open\nschedule: {cron: '@hourly'}", "open"},
        {NULL, "job.yaml"},
    };
    add(fixture, "cron: '@hourly'");
    int64_t now_ms = at("2027-01-01T01:00");
    for (size_t i = 0; i < COUNT_OF(cases); i++, now_ms += HOUR_MS) {
        if (cases[i][0])
            write_manifest(fixture, cases[i][0]);
        else
            assert_int_equal(unlink(fixture->manifest), 0);
        assert_int_equal(tick(fixture, time_iso(now_ms).text), now_ms + HOUR_MS);
        assert_contains(ask(fixture, "SELECT reason FROM results ORDER BY id DESC LIMIT 1"), cases[i][1]);
    }
    write_manifest(fixture, "command: date\nschedule: {cron: '@hourly'}");
    tick(fixture, time_iso(now_ms).text);
    assert_string_equal(ask(fixture, "SELECT status, reason_code, count(*) FROM results GROUP BY 1, 2"),
                        "error invalid_manifest 5;queued waiting_for_worker 1;");
}

static void a_zone_that_has_gone_is_an_error_row_and_holds_up_nothing(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@daily'");
    ask(fixture, "UPDATE schedule SET timezone = 'Atlantis/Capital'");
    assert_int_equal(tick(fixture, "2027-01-02"), at("2027-01-02T01:00"));
    assert_contains(ask(fixture, "SELECT status, reason FROM results"), "error unknown time zone");
}

static void the_envelope_is_pinned_for_later_firings(void **state)
{
    struct fixture *fixture = *state;
    scratch_write(fixture->folder, "outside.txt", "x", 1);
    OWNED_MEMORY char *outside = path_join(fixture->folder, "outside.txt");
    struct envelope envelope = {
        .policy = "standard", .runtime = "runsc", .scope = "team", .allow_paths = {&outside, 1}};
    add_within(fixture, envelope, "command: date\ninputs: [../outside.txt]\nschedule: {cron: '@hourly'}", "2027-01-01");
    tick(fixture, "2027-01-01T01:00");
    write_manifest(fixture, "command: date\nruntime: docker\nschedule: {cron: '@hourly', overlap: queue}");
    tick(fixture, "2027-01-01T02:00");
    assert_string_equal(ask(fixture, "SELECT policy, runtime, scope FROM results WHERE id = 1"),
                        "standard runsc team;");
    assert_string_equal(ask(fixture, "SELECT count(*), count(runtime = 'docker' OR NULL) FROM results"), "2 0;");
}

static void what_falls_in_a_pause_is_not_caught_up(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    add(fixture, "cron: '@hourly', catch_up: all");
    assert_ok(store_schedule_pause(fixture->store, 1, &err), &err);
    add(fixture, "cron: '0 * * * *', catch_up: all");
    assert_int_equal(tick(fixture, "2027-01-01T03:00"), NEVER_MS);
    assert_ok(store_schedule_resume(fixture->store, 1, at("2027-01-01T04:00"), &err), &err);
    tick(fixture, "2027-01-01T04:00");
    assert_string_equal(firings(fixture), "04:00 waiting_for_worker;");
}

static void adding_a_file_again_loses_no_firing_that_is_due(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly'");
    add_within(fixture, (struct envelope){0}, "command: date\nschedule: {cron: '@hourly'}", "2027-01-01T01:00:30");
    tick(fixture, "2027-01-01T01:01");
    assert_string_equal(firings(fixture), "01:00 waiting_for_worker;");
}

enum { WORKERS = 6, HOURS = 20 };

/* Gives NULL unless something failed. */
static void *work_through_the_hours(void *context)
{
    const struct fixture *fixture = context;
    struct error err;
    OWNED(store) struct store *store = store_open(fixture->config->home, &err);
    for (int64_t hour = 1; store && hour <= HOURS; hour++)
        if (!scheduler_fire_due(store, fixture->config, at("2027-01-01") + hour * HOUR_MS, &err))
            return context;
    return store ? NULL : context;
}

static void each_firing_happens_exactly_once_among_many_workers(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, "cron: '@hourly', overlap: queue");
    pthread_t workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_create(&workers[i], NULL, work_through_the_hours, fixture), 0);
    for (size_t i = 0; i < WORKERS; i++) {
        void *failed;
        pthread_join(workers[i], &failed);
        assert_null(failed);
    }
    assert_string_equal(ask(fixture, "SELECT count(*), count(DISTINCT scheduled_for) FROM results"), "20 20;");
}

static void a_schedule_fires_at_its_next_real_time_after_a_clock_that_was_ahead(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    add(fixture, "cron: '@hourly', overlap: queue, catch_up: none");
    tick(fixture, "2027-01-01T01:00");
    assert_ok(scheduler_follow_clock(fixture->store, at("2027-01-01T00:30"), &err), &err);
    assert_int_equal(tick(fixture, "2027-01-01T01:00"), at("2027-01-01T02:00")); /* a small step repeats nothing */

    assert_int_equal(tick(fixture, "2027-02-01T01:10"), at("2027-02-01T02:00"));
    assert_ok(scheduler_follow_clock(fixture->store, at("2027-01-01T01:20"), &err), &err);
    assert_int_equal(tick(fixture, "2027-01-01T02:00"), at("2027-01-01T03:00"));
    assert_string_equal(ask(fixture, "SELECT scheduled_for FROM results WHERE status = 'queued'"),
                        "2027-01-01 01:00:00.000;2027-01-01 02:00:00.000;");
}

static void succeed_all(const struct fixture *fixture)
{
    struct error err;
    const struct claim_request request = {.owner = "worker", .idle = true};
    for (;;) {
        OWNED(claim) struct claim *claim = NULL;
        assert_ok(store_claim(fixture->store, &request, &claim, &err), &err);
        if (!claim)
            return;
        OWNED(outcome) struct outcome outcome = outcome_with(STATUS_SUCCEEDED);
        assert_ok(store_finish(fixture->store, claim, &outcome, &err), &err);
    }
}

static const char *left_by_gc(struct fixture *fixture)
{
    struct error err;
    succeed_all(fixture);
    assert_ok(store_gc(fixture->store, &(struct retention){.older_than_ms = -1}, &(struct gc_report){0}, &err), &err);
    return ask(fixture, "SELECT id FROM results");
}

static void gc_keeps_the_set_up_that_a_schedule_last_used(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    add_within(fixture, (struct envelope){0}, "{command: date, setup: {run: make}, schedule: {cron: '@monthly'}}",
               "2027-01-01");
    tick(fixture, "2027-02-01");
    assert_string_equal(left_by_gc(fixture), "1;");
    tick(fixture, "2027-03-01");
    assert_string_equal(ask(fixture, "SELECT job_id, setup_id FROM job_setups"), "3 1;");

    write_manifest(fixture, "{command: date, setup: {run: make all}, schedule: {cron: '@monthly'}}");
    succeed_all(fixture);
    tick(fixture, "2027-04-01");
    assert_string_equal(left_by_gc(fixture), "4;");
    assert_ok(store_schedule_remove(fixture->store, 1, &err), &err);
    assert_string_equal(left_by_gc(fixture), "");
}

#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_schedule_fires_once_at_its_time_and_says_when_to_call_again),
        FIXTURE_TEST(half_past_two_runs_once_on_the_night_that_it_does_not_exist),
        FIXTURE_TEST(three_hours_down_give_one_catch_up_run_and_then_the_usual_ones),
        FIXTURE_TEST(catch_up_all_runs_each_missed_firing_in_turn),
        FIXTURE_TEST(catch_up_none_runs_only_what_is_on_time),
        FIXTURE_TEST(a_backlog_that_an_edited_schedule_drops_is_recorded_as_missed),
        FIXTURE_TEST(overlap_skip_is_recorded_while_the_last_run_is_still_queued),
        FIXTURE_TEST(overlap_queue_waits_for_the_earlier_run),
        FIXTURE_TEST(overlap_replace_cancels_the_earlier_run),
        FIXTURE_TEST(each_firing_reads_the_manifest_afresh_with_its_times),
        FIXTURE_TEST(a_manifest_that_has_become_invalid_is_an_error_row_each_time),
        FIXTURE_TEST(a_zone_that_has_gone_is_an_error_row_and_holds_up_nothing),
        FIXTURE_TEST(the_envelope_is_pinned_for_later_firings),
        FIXTURE_TEST(what_falls_in_a_pause_is_not_caught_up),
        FIXTURE_TEST(adding_a_file_again_loses_no_firing_that_is_due),
        FIXTURE_TEST(a_schedule_fires_at_its_next_real_time_after_a_clock_that_was_ahead),
        FIXTURE_TEST(gc_keeps_the_set_up_that_a_schedule_last_used),
        FIXTURE_TEST(each_firing_happens_exactly_once_among_many_workers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
